/* Files and folders, with writes that survive a power cut. Errors name the path. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "common/text.h"

/* A path by value. One that is too long is left so that the system refuses it. */
struct path {
    char text[PATH_MAX + 1];
};

struct path path_printf(const char *format, ...) PRINTF_LIKE(1);
struct path path_join(const char *folder, const char *name);
struct path path_parent(const char *path);
/* Follows no link, and the path need not exist. */
bool path_make_absolute(struct path *path, struct error *err);
/* $variable/lull, or else $HOME/fallback/lull. */
bool path_for_user(const char *variable, const char *fallback, struct path *path,
                   struct error *err);

bool file_exists(const char *path);
/* Opens a regular file for reading. `size_bytes` may be NULL. */
bool file_open(const char *path, int *fd, int64_t *size_bytes, struct error *err);
/* Closes *fd unless it is -1, and makes it -1. */
void file_close(int *fd);
/* Adds a whole file to `content`; past the limit it fails with ERR_TOO_LARGE. */
bool file_read(const char *path, int64_t limit_bytes, struct text *content, struct error *err);
/* The same for a file that a person may have saved: see decoder.h. */
bool file_read_text(const char *path, int64_t limit_bytes, struct text *content, struct error *err);
/* These three leave the cause in errno. */
bool file_read_at(int fd, void *bytes, size_t size, int64_t offset);
bool file_write_at(int fd, const void *bytes, size_t size, int64_t offset);
bool file_write_all(int fd, const void *bytes, size_t size);
/* Replaces a file whole, or not at all, and returns once that is on disk. */
bool file_write(const char *path, const void *bytes, size_t size, mode_t mode, struct error *err);
bool file_copy(const char *from, const char *to, struct error *err);
/* Syncs `fd`, renames its file and syncs the new folder. */
bool file_commit(int fd, const char *from, const char *to, struct error *err);

/* Makes a folder and any missing parents. */
bool folder_make(const char *path, mode_t mode, struct error *err);
bool folder_make_temporary(struct path *path, struct error *err);
bool folder_sync(const char *path, struct error *err);
/* True too where there is no such folder. */
bool folder_is_empty(const char *path);
void folder_remove(const char *path);
/* Calls `visit` for each entry, in order of name. A missing folder has none. */
void folder_each(const char *path, void (*visit)(void *context, const char *name), void *context);
#define FOLDER_LOCK_FILE "lock"
/* Takes the folder's lock until *fd closes; ERR_BUSY if another process has it. */
bool folder_lock(const char *path, int *fd, struct error *err);
