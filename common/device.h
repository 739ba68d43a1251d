/* A device as its host describes it: one GPU, or the CPU. */
#pragma once

#include "common/json.h"

#define HOST_MAX_DEVICES 32
#define CPU_MAX_THREADS 1024
#define CPU_DEVICE_ID "cpu"
/* What a context takes of a GPU for itself, and so cannot go to a unit's buffers. */
#define DEVICE_CONTEXT_BYTES (768 * MIB)

enum device_kind {
    DEVICE_CUDA,
    DEVICE_CPU,
    DEVICE_OTHER, /* a kind from a later version; it runs nothing that we know */
};

extern const char *const device_kind_names[];

struct device {
    char id[NAME_BYTES]; /* "GPU-" and its UUID, or CPU_DEVICE_ID */
    enum device_kind kind;
    char model[NAME_BYTES];
    char machine[NAME_BYTES]; /* such as x86_64; a GPU has its host's, or none */
    int arch;                 /* cuda: 90 for compute capability 9.0 */
    int driver;               /* cuda: 13000 for CUDA 13.0 */
    int64_t memory_bytes;     /* what a unit may use */
};

/* This machine's CPU. */
struct device device_of_cpu(void);
/* Sets its `machine` to this one's. */
void device_name_machine(struct device *device);
int device_cpu_threads(void);
json_t *device_to_json(const struct device *device);
bool device_from_json(const json_t *json, struct device *device, struct error *err);
/* As "13.0". */
struct word device_driver_name(int driver);
