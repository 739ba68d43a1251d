/* Starting other programs. No shell is involved, so arguments stay text. */
#pragma once

#include "common/file.h"

struct process_setup {
    const char *const *argv;        /* ended by NULL; argv[0] is looked up on PATH */
    const char *const *environment; /* or NULL for ours */
    const char *folder;             /* to run in, or NULL */
    int output_fd;                  /* becomes its stdout and stderr */
    int channel_fd;                 /* becomes its descriptor 3, unless it is -1 */
};

/* ERR_NOT_FOUND means that there is no such program. */
bool process_start(const struct process_setup *setup, pid_t *pid, struct error *err);
/* Returns the status that waitpid gives. */
int process_wait(pid_t pid);
/* Runs a program to its end, and adds the first MiB of what it prints to `output`. An exit status
 * other than 0 gives ERR_INVALID. */
bool process_run(const char *const *argv, const char *folder, struct text *output,
                 struct error *err);
/* A program that is installed beside this one, or else in ../libexec/THIS_PROGRAM/. */
bool process_find_sibling(const char *name, struct path *path, struct error *err);
/* Root becomes the folder's owner for good, so that it leaves no file there that the owner cannot
 * read, and follows no link of the owner's with its own rights. Others stay as they are. */
bool process_become_owner(const char *folder, struct error *err);
/* Lets this process and its children open up to that many files, if it may. Returns the limit. */
int64_t process_raise_file_limit(int64_t most);
