/* What NVML says of one GPU, as `lull-runner watch` sends it. A gauge is -1 where it is unknown. */
#pragma once

#include "common/json.h"

#define GPU_MOST_PROCESSES 128
#define GPU_GAUGES_MS 250

struct gpu_share {
    int64_t pid; /* in a container, it may be the host's */
    int64_t amount;
};

struct gpu_sample {
    struct gpu_share processes[GPU_MOST_PROCESSES]; /* that have a CUDA context, and their bytes */
    int process_count;

    bool has_new_gauges; /* otherwise all that follows is as in the sample before */
    bool has_loads;
    struct gpu_share loads[GPU_MOST_PROCESSES]; /* any process at work, and its percent */
    int load_count;
    int busy_percent;
    int video_percent; /* the encoder or the decoder; 0 where there is none */
    int celsius, watts;
    int64_t free_bytes;
};

json_t *gpu_sample_to_json(const struct gpu_sample *sample);
void gpu_sample_from_json(const json_t *json, struct gpu_sample *sample);
