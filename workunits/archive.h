/* A folder whose every file is listed in SHA256SUMS. A file gets its name only when it is whole,
 * and the list comes last: so a folder without it is unfinished. Names are relative to the folder.
 */
#pragma once

#include <stdio.h>

#include "common/file.h"
#include "common/hash.h"

#define ARCHIVE_SUMS "SHA256SUMS"

struct archive {
    const char *folder;
    FILE *sums;
};

/* Takes away any earlier list. The caller calls archive_close, even if this fails. */
bool archive_begin(struct archive *archive, const char *folder, struct error *err);
bool archive_seal(struct archive *archive, struct error *err);
void archive_close(struct archive *archive);

/* The file can be read too. */
bool archive_create(const struct archive *archive, const char *name, FILE **file,
                    struct error *err);
/* Gives that file its name, and lists it. It stays open. */
bool archive_commit(struct archive *archive, const char *name, FILE *file, struct error *err);
/* Both steps, for a short file. */
bool archive_write(struct archive *archive, const char *name, const struct text *content,
                   struct error *err);
/* Lists a file that is in place. Without `sha256`, it is read. */
bool archive_list(struct archive *archive, const char *name, const struct hash *sha256,
                  struct error *err);
