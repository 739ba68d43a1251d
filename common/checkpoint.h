/* A store: the memory that holds one task's checkpoints. The agent owns it, so it outlasts any
 * runner. It has a header and two halves. A runner writes one half while the other stays whole, and
 * marks it only once it is complete, so a runner may be killed at any moment. */
#pragma once

#include "common/manifest.h"

/* A multiple of every page size. It is the header's room, and a half's size is a multiple of it. */
#define STORE_ALIGNMENT (64 * KIB)
/* In a half, the place in the plan comes first, and each later part begins at a multiple of this.
 */
#define CHECKPOINT_PLACE_BYTES (20 * KIB)
#define CHECKPOINT_PART_ALIGNMENT 16

struct checkpoint_mark {
    int64_t sequence; /* higher is later; 0 while the half holds nothing whole */
    int64_t size_bytes;
    int64_t run_ms; /* the work that it saves */
    double fraction;
};

struct store_header {
    int64_t held; /* by the agent, while it reads: 1 + that half. Otherwise 0 */
    struct checkpoint_mark marks[2];
};

struct store {
    int fd;
    int64_t half_bytes; /* 0 where there is no store */
};

/* A bit for each buffer that a unit may change. */
uint64_t checkpoint_buffers(const struct manifest *manifest);
int64_t checkpoint_buffer_bytes(const struct app *app, const struct unit *unit, uint64_t buffers);
int64_t checkpoint_half_bytes(const struct manifest *manifest, const struct unit *unit,
                              int64_t variable_bytes);

int64_t store_half_offset(const struct store *store, int half);
/* The half with the later checkpoint, or -1 if neither has one that fits. */
int store_latest_half(const struct store *store, const struct store_header *header);
