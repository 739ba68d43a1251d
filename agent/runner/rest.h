/* Keeps a device at work for only a share of the time. All lanes work in the same bursts, and rest
 * between them for as long as each burst has earned. It reads no clock. Start from {percent}. */
#pragma once

#include "common/base.h"

struct rest {
    int percent;
    int working_count;
    int64_t since_ns; /* when the device last went from idle to work, or back */
    int64_t owed_ns;  /* the rest that was due then */
};

/* Whether the lanes at work should stop. */
bool rest_is_due(const struct rest *rest, int64_t now_ns);
/* Whether a lane may begin. If so it counts as working, until it is released. */
bool rest_admit(struct rest *rest, int64_t now_ns);
void rest_release(struct rest *rest, int64_t now_ns);
/* When a lane that was not admitted should ask again. */
int64_t rest_ends_ms(const struct rest *rest, int64_t now_ns);
