/* What others should hear of a change, once it has been committed. Start from {0}. */
#pragma once

#include "common/manifest.h"

/* What a lane has to lease. */
struct offer {
    int64_t lane_id;
    const struct manifest *manifest;
    int64_t memory_bytes, task_count;
    bool is_new; /* a host that found nothing before might now */
};

struct news {
    struct offer *offers;
    int offer_count;
    int64_t *cancelled_hosts; /* to be woken: for a cancellation, or any news of their own */
    int cancelled_count;
    int valid_count, failed_count; /* units that it decided */
    int withdrawn_count, caught_count;
    bool has_comparisons, has_job;
    bool has_long_log; /* from the writer itself: see writer_end_backfill */
};

void news_add_offer(struct news *news, struct offer offer);
void news_wake_host(struct news *news, int64_t host_id);
/* Leaves it empty. */
void news_free(struct news *news);
