/* What the NVIDIA driver does for a program: where its GPU is, and moving it off that and back. The
 * driver is loaded only in processes that end with the errand. */
#pragma once

#include "common/file.h"

#define GPU_MOST_HOLDERS 64

struct gpu_place {
    bool exists;        /* not for the CPU */
    int minor;          /* of /dev/nvidiaN, or -1 where the driver has no such nodes */
    struct path folder; /* of the driver's libraries */
};

/* The processes that have the driver open. */
struct gpu_holders {
    pid_t pids[GPU_MOST_HOLDERS];
    int count; /* of them all, which may be more than are listed */
};

bool gpu_locate(const char *device_id, struct gpu_place *place, struct error *err);

/* The rest is for inside the cell. */
void gpu_find_holders(struct gpu_holders *holders);
/* Their GPU memory goes to the host's, and their calls to the driver wait. */
bool gpu_leave(const struct gpu_place *place, const struct gpu_holders *holders, struct error *err);
bool gpu_return(const struct gpu_place *place, const struct gpu_holders *holders,
                struct error *err);
