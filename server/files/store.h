/* The project's files, each named by its hash under FOLDER/files. An upload grows under
 * FOLDER/staging, and moves there only once it has been hashed and synced. */
#pragma once

#include "common/file.h"
#include "common/hash.h"
#include "server/config.h"

/* Under the project's folder. Whoever needs every stored file to stay holds a shared flock on it.
 */
#define STORE_LOCK_FILE "files.lock"

/* Any thread may use a store. */
struct store;

/* Reaches no network, so it succeeds while a remote store is down. */
bool store_open(const char *folder, const struct config *config, struct store **store,
                struct error *err);
void store_close(struct store *store);

typedef bool store_sink(void *context, const char *bytes, size_t size, struct error *err);
/* Passes on all that is stored under a hash, unchecked. ERR_NOT_FOUND if nothing is, and ERR_BUSY
 * if the store cannot be reached. */
bool store_read(struct store *store, const struct hash *sha256, store_sink *sink, void *context,
                struct error *err);
/* Stores a copy of a file that the caller has checked, and returns once that is durable. */
bool store_put(struct store *store, const struct file_ref *file, const char *path,
               struct error *err);

struct path store_path(const char *folder, const struct hash *sha256);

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
/* Moves the file into the store. If it is not the file expected, it is thrown away. */
bool staged_finish(const char *folder, struct staged *staged, const struct hash *expected,
                   struct error *err);
void staged_close(struct staged *staged);
/* Removes uploads that have not grown since `wall_ms`. */
void staged_remove_older(const char *folder, int64_t wall_ms);
