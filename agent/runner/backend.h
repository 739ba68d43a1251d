/* What a plan needs from a device. A runner opens one back end, once, and it is confined by the
 * time that open returns. Operations take effect in order, though perhaps later. ERR_UNIT means
 * that the app caused the failure; after any failure the back end is of no more use. */
#pragma once

#include "common/manifest.h"
#include "kernels/include/lull_variant.h"

#define SLICES_IN_FLIGHT 2

struct backend_options {
    const char *device_id;
    int cpu_threads;
    int64_t memory_bytes;
    bool accepts_weak_confinement;
};

struct backend {
    bool (*open)(const struct backend_options *options, struct error *err);
    /* Takes over `code_fd`. The manifest must last as long as the process. */
    bool (*load)(const struct manifest *manifest, int code_fd, struct error *err);
    /* The first remembers the values of the module's variables, and the second puts those back. */
    bool (*keep_variables)(const struct manifest *manifest, struct error *err);
    bool (*reset_variables)(struct error *err);

    bool (*allocate)(size_t size, uint64_t *address, struct error *err);
    void (*release)(uint64_t address, size_t size);
    /* Makes a whole allocation read-only, where the device can. */
    void (*protect)(uint64_t address, size_t size);
    bool (*upload)(uint64_t address, const void *bytes, size_t size, struct error *err);
    bool (*download)(void *bytes, uint64_t address, size_t size, struct error *err);
    bool (*set_bytes)(uint64_t address, unsigned char byte, size_t size, struct error *err);
    bool (*copy)(uint64_t to, uint64_t from, size_t size, struct error *err);
    bool (*launch)(int kernel, const struct lull_launch *launch, struct error *err);

    /* A slice is the operations between begin and end. `slot` is below SLICES_IN_FLIGHT. */
    bool (*begin_slice)(int slot, struct error *err);
    bool (*end_slice)(int slot, struct error *err);
    /* Sleeps until the slice is over, and gives the time that it took on the device. */
    bool (*await_slice)(int slot, double *elapsed_ns, struct error *err);
};

extern const struct backend cpu_backend, cuda_backend;

/* Fails, saying why, unless there is at least one GPU. Loads no bundle, and is not confined. */
bool cuda_list_devices(struct device gpus[HOST_MAX_DEVICES], int *count, struct error *err);
