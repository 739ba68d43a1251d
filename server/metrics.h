/* Numbers for /metrics, which any thread may change at the cost of one atomic add. To add one, name
 * it here and describe it in the table in metrics.c. */
#pragma once

#include <stdatomic.h>

#include "common/text.h"

enum metric {
    METRIC_REPLIES_2XX,
    METRIC_REPLIES_4XX,
    METRIC_REPLIES_429,
    METRIC_REPLIES_5XX,
    METRIC_REPLIES_503,
    METRIC_CONNECTIONS,
    METRIC_CONNECTIONS_ACCEPTED,
    METRIC_CONNECTIONS_REFUSED,
    METRIC_CONNECTIONS_OVERDUE,
    METRIC_REQUESTS_PARKED,
    METRIC_HANDSHAKES_FULL,
    METRIC_HANDSHAKES_RESUMED,
    METRIC_CERTIFICATES_LOADED,
    METRIC_CERTIFICATES_REFUSED,
    METRIC_CERTIFICATE_EXPIRY,
    METRIC_TRUST_SERIAL,
    METRIC_TRUST_EXPIRY,
    METRIC_SYNCS,
    METRIC_TASKS_LEASED,
    METRIC_REPORTS_ACCEPTED,
    METRIC_REPORTS_OTHER,
    METRIC_UNITS_VALID,
    METRIC_UNITS_FAILED,
    METRIC_RESULTS_WITHDRAWN,
    METRIC_DEVICES_CAUGHT,
    METRIC_COMMITS,
    METRIC_COMMITS_FAILED,
    METRIC_CHANGES_WAITING,
    METRIC_COUNT,
};

extern _Atomic int64_t metric_values[METRIC_COUNT];

/* Only a gauge may go down. */
static inline void metrics_add(enum metric metric, int64_t amount)
{
    atomic_fetch_add_explicit(&metric_values[metric], amount, memory_order_relaxed);
}

static inline void metrics_set(enum metric metric, int64_t value)
{
    atomic_store_explicit(&metric_values[metric], value, memory_order_relaxed);
}

/* These write Prometheus's text format: all of the above, or one value that is kept elsewhere. */
void metrics_print(struct text *text);
void metrics_print_one(struct text *text, const char *name, const char *help, double value);
