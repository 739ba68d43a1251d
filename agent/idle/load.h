/* The share of the whole machine's CPU that other programs used over about the last 5 s. */
#pragma once

#include "common/base.h"

#define LOAD_SAMPLES 8

struct load_sample {
    int64_t at_ms, busy_ms, total_ms, own_ms;
};

/* Start from {0}. */
struct load {
    int percent; /* -1 while unknown */

    /* The rest is private. */
    struct load_sample samples[LOAD_SAMPLES]; /* the oldest first */
    int sample_count;
};

/* Call about once a second. `own_cpu_ms` is all the CPU time that we have used so far; it may step
 * back a little. Idle, waiting and stolen time are not use. */
void load_look(struct load *load, const char *root, int64_t now_ms, int64_t own_cpu_ms);
