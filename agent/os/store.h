/* The agent's side of a store (common/checkpoint.h), and letting go of large files and memory. */
#pragma once

#include "common/checkpoint.h"

/* All stores together may take half of the memory that the machine, or our cgroup, has. */
bool store_has_room(int64_t half_bytes);
/* It takes no memory until a runner saves there. */
bool store_create(struct store *store, int64_t half_bytes, struct error *err);
void store_destroy(struct store *store);
/* The same memory, for a thread that may outlast the first holder. Release it with store_drop_copy.
 */
struct store store_copy(const struct store *store);
void store_drop_copy(const struct store *copy);
/* The latest checkpoint, and its half. The sequence is 0 if there is none. */
struct checkpoint_mark store_latest(const struct store *store, int *half);
/* Asks the runner to leave that half alone, or with -1, neither. It may have been too late: check
 * the half's mark again after reading. */
void store_hold(const struct store *store, int half);
struct checkpoint_mark store_mark_of(const struct store *store, int half);

/* Removes a file. Freeing a large one takes long, so that is left to a thread of its own. */
void store_discard_file(const char *path);
