/* The files of web/, and Chart.js, which web/web.mk has compiled into the program. */
#pragma once

struct web_file {
    const char *name; /* its path within web/ */
    const char *type;
    const char *text;
    const char *tag; /* for the ETag header */
};

/* `text` is NULL if there is no such file. */
struct web_file web_file_find(const char *name);
