/* Checkpoints on disk, in a project's checkpoints/TASK. Each has the task's lease too, so that the
 * agent can take it up after a restart. The file is one line of JSON, that line's hash, one half of
 * a store, and the hash of all that. The hashes are BLAKE2b-256, which keeps up with a disk. */
#pragma once

#include "agent/os/store.h"
#include "common/protocol.h"

struct shelved {
    struct lease lease; /* its `device` is unused */
    struct device device;
    struct checkpoint_mark mark;
};

/* How long a running task's checkpoints of that size wait to go to disk, and a parked task's. */
int64_t shelf_interval_ms(int64_t size_bytes, int64_t least_ms);
int64_t shelf_parked_ms(int64_t size_bytes);

/* Writes that half, whose mark is shelved->mark. ERR_CONFLICT means that a runner overtook it. */
bool shelf_write(const char *project_folder, const struct shelved *shelved,
                 const struct store *store, int half, struct error *err);
/* Into a new store. After a failure, that holds no checkpoint. */
bool shelf_read(const char *project_folder, int64_t task, const struct store *store,
                struct error *err);
void shelf_remove(const char *project_folder, int64_t task);

/* At the start: hands over each, and removes what is damaged or half made. */
typedef void shelved_taker(void *context, const struct shelved *shelved);
void shelf_recover(const char *project_folder, shelved_taker *take, void *context);
