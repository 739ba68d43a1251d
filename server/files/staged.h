/* An upload that comes through the server. It grows under FOLDER/staging, and goes into the store
 * only once it has been hashed. */
#pragma once

#include "server/files/store.h"

/* As an offset: the end of what has come. */
#define STAGED_END (-1)

struct staged {
    int fd; /* locked: one upload at a time writes to a name */
    char *path;
    int64_t size_bytes;
};

int64_t staged_size(const char *folder, const char *name);
/* Continues at `offset`, which may be at or before the end of what has come. ERR_CONFLICT if it is
 * past that, and ERR_BUSY if another upload has the name. Call staged_close whatever happens. */
bool staged_open(const char *folder, const char *name, int64_t offset, struct staged *staged,
                 struct error *err);
bool staged_add(struct staged *staged, const void *bytes, size_t size, struct error *err);
/* If it is not the file expected, it is thrown away, with the error of staged_check. */
bool staged_verify(struct staged *staged, const struct file_ref *expected, struct error *err);
bool staged_check(const struct file_ref *found, const struct file_ref *expected, struct error *err);
/* Moves a verified file into the store. If that fails, it stays, so that nobody sends it again. */
bool staged_store(struct store *store, struct staged *staged, const struct file_ref *file,
                  struct error *err);
void staged_close(struct staged *staged);
/* Opens in turn each upload that has not changed since `wall_ms`, and that nobody has open. */
void staged_each_older(const char *folder, int64_t wall_ms,
                       void (*visit)(void *context, struct staged *staged), void *context);
