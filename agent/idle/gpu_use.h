/* Tells other programs' use of a GPU from our own, and from their merely being there. It is given
 * NVML's samples, and does no I/O. Start from {0}. */
#pragma once

#include "common/gpu_sample.h"

#define GPU_USE_OWN_PIDS 16

struct gpu_use {
    int64_t sampled_ms;                /* 0 before the first */
    int64_t newcomer_pid, newcomer_ms; /* the latest process to start, or to take more memory */
    int others_percent, video_percent; /* kept up for two samples, unless there was only one */
    bool is_blind;                     /* to others' loads while we run */
    int celsius, watts;
    int64_t free_bytes; /* if we held none; 0 if unknown */

    /* The rest is private. */
    struct known_process {
        struct gpu_share share;
        bool is_ours;
    } known[GPU_MOST_PROCESSES];
    int known_count;
    int64_t own_pids[GPU_USE_OWN_PIDS]; /* the latest first */
    int64_t runner_pid, presumed_pid, expects_until_ms, ran_ms;
    int64_t own_bytes; /* in the sample before */
    bool has_runner, shares_our_pids;
    int earlier_percents[3], earlier_video_percent;
};

/* A runner is starting; its id is 0 until that is known. In a container NVML may give it another,
 * so the first process to appear while it starts is taken for it. */
void gpu_use_expect_runner(struct gpu_use *use, int64_t pid);
void gpu_use_note_context(struct gpu_use *use, int64_t now_ms);
/* For a program, which may never have used the GPU: so what was taken for it may be the owner's. */
void gpu_use_note_program_end(struct gpu_use *use);
/* NVML's ids are known to be ours, so no process need be presumed to be. */
void gpu_use_note_shared_pids(struct gpu_use *use);
/* Whether the latest sample had that process. */
bool gpu_use_knows(const struct gpu_use *use, int64_t pid);
void gpu_use_note_exit(struct gpu_use *use, int64_t now_ms);
void gpu_use_step(struct gpu_use *use, const struct gpu_sample *sample, int64_t now_ms);
