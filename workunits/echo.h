/* Shows one stream of a remote program here, once. The program may be started again, and its whole
 * output comes again with its report: what has been shown already is then passed over, unless it
 * turns out to differ. At a terminal, only colours pass of all that could steer one. */
#pragma once

#include "common/hash.h"

struct echo {
    int fd;
    const char *name;
    bool is_terminal;
    bool is_unread; /* a write failed because the pipe's reader has gone */
    struct text shown;
    size_t position;  /* in this attempt's output */
    struct text held; /* the start of what may be a control sequence */
};

void echo_start(struct echo *echo, int fd, const char *name);
/* The output begins again. */
void echo_rewind(struct echo *echo);
bool echo_add(struct echo *echo, const char *bytes, size_t size, struct error *err);
/* Whether exactly that has been shown. */
bool echo_has_shown(const struct echo *echo, const struct file_ref *whole);
/* After the last of the output: shows it again if an earlier attempt's went further. */
bool echo_finish(struct echo *echo, struct error *err);
void echo_free(struct echo *echo);
