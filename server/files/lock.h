/* Keeps whoever removes stored files apart from whoever needs them all to stay. The lock lasts
 * until the caller closes *fd, which it does whether or not these succeed. */
#pragma once

#include "common/error.h"

#define STORE_LOCK_FILE "files.lock"

/* For a backup or a check. It waits for a sweep that is under way. */
bool store_lock_shared(const char *folder, int *fd, struct error *err);
/* ERR_BUSY while a backup or a check has it. */
bool store_lock_alone(const char *folder, int *fd, struct error *err);
