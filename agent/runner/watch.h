/* `lull-runner watch`: tells the agent how one GPU is being used. It is a process of its own
 * because NVML takes 19 MB that it never gives back, can hang, and outlives no update of the
 * driver. */
#pragma once

#include "common/error.h"

/* Runs until the agent ends it, or NVML fails. `is_close` looks for new processes every 20 ms. */
bool watch_run(const char *device_id, bool is_close, struct error *err);
