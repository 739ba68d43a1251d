/* Which work a host was left wanting, in few bytes, since it is kept for every host. It may seem to
 * want work that it cannot run, but never the reverse. This does no I/O. */
#pragma once

#include "common/protocol.h"
#include "server/schedule/news.h"

struct appetite {
    uint32_t bundle_formats;   /* 0 if it wants nothing */
    int arch, driver;          /* the best of its hungry GPUs' */
    uint32_t gpu_mib, cpu_mib; /* the most that one has, or 0 if none is hungry */
    char machine[12];          /* empty if any may suit */
};

/* `hungry` has a bit for each of the request's devices. */
struct appetite appetite_of(const struct sync_request *request, uint32_t hungry);
/* For a host of which nothing is known. */
struct appetite appetite_for_all(void);
bool appetite_suits(const struct appetite *appetite, const struct offer *offer);
