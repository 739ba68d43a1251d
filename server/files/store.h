/* The project's files, each named by its hash: under FOLDER/files, or under files/ in an S3 bucket.
 */
#pragma once

#include "common/file.h"
#include "common/hash.h"
#include "server/config.h"
#include "server/files/lock.h"

/* Any thread may use a store. */
struct store;

/* Reaches no network, so it succeeds while a remote store is down. */
bool store_open(const char *folder, const struct config *config, struct store **store,
                struct error *err);
void store_close(struct store *store);
/* Makes calls that wait for a remote store fail at once, now and from now on. */
void store_interrupt(struct store *store);

typedef bool store_sink(void *context, const char *bytes, size_t size, struct error *err);
/* Passes on all that is stored under a hash, unchecked. ERR_NOT_FOUND if nothing is, and ERR_BUSY
 * if the store cannot be reached. */
bool store_read(struct store *store, const struct hash *sha256, store_sink *sink, void *context,
                struct error *err);
/* Stores a copy of a file that the caller has checked, and returns once that is durable. */
bool store_put(struct store *store, const struct file_ref *file, const char *path,
               struct error *err);

/* Fills `bytes` from the middle of a file. */
bool store_read_at(struct store *store, const struct hash *sha256, void *bytes, int64_t size_bytes,
                   int64_t offset, struct error *err);
/* Reads a file back. ERR_UNTRUSTED if it is not what it should be. */
bool store_check(struct store *store, const struct file_ref *file, struct error *err);
/* Succeeds too if there is no such file. */
bool store_remove(struct store *store, const struct hash *sha256, struct error *err);

/* Within one process, this keeps the storing and recording of a file apart from its removal.
 * Without `waits`, it fails if another thread has the claim. */
bool store_claim(struct store *store, const struct hash *sha256, bool waits);
void store_release(struct store *store, const struct hash *sha256);

/* Where a file is if the store is the project's folder. */
struct path store_path(const char *folder, const struct hash *sha256);
/* The bucket, or NULL if it is; and a file's key there. */
struct s3 *store_bucket(const struct store *store);
struct word store_key(const struct hash *sha256);
const char *store_folder(const struct store *store);
