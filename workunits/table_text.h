/* A table's bytes, from a file or a pipe, as a private copy in UTF-8 whose lines end with "\n". The
 * copy can be read many times, and cannot change in between. */
#pragma once

#include <stdio.h>

#include "common/error.h"

#define TABLE_COPY_FAILURE "cannot write a temporary copy (see TMPDIR)"

struct table_text {
    FILE *file;
    int64_t size_bytes;
    int64_t longest_bytes, longest_line; /* the longest line's size and number */
    int64_t foreign_line;                /* the first that was taken for Windows-1252, or 0 */
    bool has_commas;
};

/* `encoding` is a name that iconv knows, or NULL for UTF-8, UTF-16 or Windows-1252. The caller
 * calls table_text_close whatever happens. */
bool table_text_open(int fd, const char *encoding, int64_t limit_bytes, struct table_text *text,
                     struct error *err);
void table_text_close(struct table_text *text);
/* In TMPDIR, with no name. The caller closes it. */
bool table_text_make_private_file(FILE **file, struct error *err);
