/* What a plan needs from a device. A runner opens one back end, once, and it is confined by the
 * time that open returns. A stream is used by one thread at a time, and its operations take effect
 * in order, though perhaps later. ERR_UNIT means that the app caused the failure; after any failure
 * but that of an allocation, the back end is of no more use. */
#pragma once

#include <pthread.h>

#include "common/manifest.h"
#include "kernels/include/lull_variant.h"

#define SLICES_IN_FLIGHT 2

struct backend_options {
    const char *device_id;
    int cpu_threads, lanes;
    int64_t memory_bytes;
    bool accepts_weak_confinement, tests_itself, is_guest;
};

/* Some of the device's memory. */
struct extent {
    uint64_t address;
    size_t size_bytes;
};

struct stream;

struct backend {
    bool (*open)(const struct backend_options *options, struct error *err);
    /* The threads that the device runs at once. It is 0 for the CPU, which has one stream, starts
     * one thread, and gains nothing from a copy of its own memory. */
    int64_t (*capacity)(void);
    bool (*start_thread)(void *(*run)(void *context), void *context, pthread_t *thread,
                         struct error *err);
    /* Takes over `code_fd`. The manifest must last as long as the process. */
    bool (*load)(const struct manifest *manifest, int code_fd, struct error *err);
    bool (*open_stream)(struct stream **stream, struct error *err);
    /* Gives a stream the kernels, with variables of its own. They are listed in the same order for
     * each stream, and the list lasts. */
    bool (*attach)(struct stream *stream, const struct extent **variables, int *count,
                   struct error *err);

    bool (*allocate)(size_t size, uint64_t *address, struct error *err);
    void (*release)(struct extent allocation);
    /* Makes a whole allocation read-only, or writable again, where the device can. */
    void (*protect)(struct extent allocation, bool is_read_only);
    bool (*upload)(struct stream *stream, uint64_t address, const void *bytes, size_t size,
                   struct error *err);
    bool (*download)(struct stream *stream, void *bytes, uint64_t address, size_t size,
                     struct error *err);
    bool (*set_bytes)(struct stream *stream, uint64_t address, unsigned char byte, size_t size,
                      struct error *err);
    bool (*copy)(struct stream *stream, uint64_t to, uint64_t from, size_t size, struct error *err);
    bool (*launch)(struct stream *stream, int kernel, const struct lull_launch *launch,
                   struct error *err);
    /* Waits until all of the stream's operations have taken effect. */
    bool (*finish)(struct stream *stream, struct error *err);

    /* A slice is the operations between begin and end. `slot` is below SLICES_IN_FLIGHT. */
    bool (*begin_slice)(struct stream *stream, int slot, struct error *err);
    bool (*end_slice)(struct stream *stream, int slot, struct error *err);
    /* Sleeps until the slice is over, and gives the time that it took on the device. */
    bool (*await_slice)(struct stream *stream, int slot, double *elapsed_ns, struct error *err);

    /* Where an attached stream has one of the manifest's symbols. It lies in one of its variables.
     */
    uint64_t (*locate)(const struct stream *stream, int symbol);
};

extern const struct backend cpu_backend, cuda_backend;

/* Fails, saying why, unless there is at least one GPU. Loads no bundle, and is not confined. */
bool cuda_list_devices(struct device gpus[HOST_MAX_DEVICES], int *count, struct error *err);
