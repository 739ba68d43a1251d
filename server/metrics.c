#include "server/metrics.h"

#include <inttypes.h>
#include <string.h>

_Atomic int64_t metric_values[METRIC_COUNT];

/* A name that ends in _total is a counter's, and any other a gauge's. Series that differ only in
 * their labels are neighbours in the enum, and the first has the help. */
static const struct {
    const char *series, *help;
} descriptions[METRIC_COUNT] = {
    [METRIC_REPLIES_2XX] = {"lull_http_replies_total{status=\"ok\"}", "Replies, by kind."},
    [METRIC_REPLIES_4XX] = {"lull_http_replies_total{status=\"refused\"}", NULL},
    [METRIC_REPLIES_429] = {"lull_http_replies_total{status=\"too_fast\"}", NULL},
    [METRIC_REPLIES_5XX] = {"lull_http_replies_total{status=\"failed\"}", NULL},
    [METRIC_REPLIES_503] = {"lull_http_replies_total{status=\"busy\"}", NULL},
    [METRIC_CONNECTIONS] = {"lull_connections", "Connections that are open."},
    [METRIC_CONNECTIONS_ACCEPTED] = {"lull_connections_accepted_total", "Connections accepted."},
    [METRIC_CONNECTIONS_REFUSED] = {"lull_connections_refused_total",
                                    "Connections past the limit for their address."},
    [METRIC_CONNECTIONS_OVERDUE] = {"lull_connections_overdue_total",
                                    "Connections closed for being idle or too slow."},
    [METRIC_REQUESTS_PARKED] = {"lull_requests_parked",
                                "Requests that wait for news, the writer or a worker."},
    [METRIC_HANDSHAKES_FULL] = {"lull_tls_handshakes_total{kind=\"full\"}", "TLS handshakes."},
    [METRIC_HANDSHAKES_RESUMED] = {"lull_tls_handshakes_total{kind=\"resumed\"}", NULL},
    [METRIC_CERTIFICATES_LOADED] = {"lull_certificate_reloads_total{outcome=\"loaded\"}",
                                    "Times that the certificate was read again."},
    [METRIC_CERTIFICATES_REFUSED] = {"lull_certificate_reloads_total{outcome=\"refused\"}", NULL},
    [METRIC_CERTIFICATE_EXPIRY] = {"lull_certificate_expiry_timestamp_seconds",
                                   "When the certificate in use expires; 0 without TLS."},
    [METRIC_TRUST_SERIAL] = {"lull_trust_serial", "The trust file's serial; 0 without one."},
    [METRIC_TRUST_EXPIRY] = {"lull_trust_expiry_timestamp_seconds",
                             "When the trust file expires; 0 without one."},
    [METRIC_SYNCS] = {"lull_syncs_total", "Syncs that were committed."},
    [METRIC_TASKS_LEASED] = {"lull_tasks_sent_total", "Tasks in the replies to syncs."},
    [METRIC_REPORTS_ACCEPTED] = {"lull_reports_total{answer=\"accepted\"}", "Reports, by answer."},
    [METRIC_REPORTS_OTHER] = {"lull_reports_total{answer=\"other\"}", NULL},
    [METRIC_UNITS_VALID] = {"lull_units_decided_total{state=\"valid\"}",
                            "Units that were decided."},
    [METRIC_UNITS_FAILED] = {"lull_units_decided_total{state=\"failed\"}", NULL},
    [METRIC_RESULTS_WITHDRAWN] = {"lull_results_withdrawn_total",
                                  "Results that rested on a caught or barred device."},
    [METRIC_DEVICES_CAUGHT] = {"lull_devices_caught_total",
                               "Times that a device was caught in a wrong report."},
    [METRIC_COMMITS] = {"lull_transactions_total{outcome=\"committed\"}",
                        "The writer's transactions."},
    [METRIC_COMMITS_FAILED] = {"lull_transactions_total{outcome=\"failed\"}", NULL},
    [METRIC_CHANGES_WAITING] = {"lull_changes_waiting", "Changes that wait for the writer."},
};

static void print_heading(struct text *text, const char *series, const char *help)
{
    const struct word name = word_printf("%.*s", (int)strcspn(series, "{"), series);
    const char *ending = strrchr(name.text, '_');

    text_printf(text, "# HELP %s %s\n# TYPE %s %s\n", name.text, help, name.text,
                ending && text_equal(ending, "_total") ? "counter" : "gauge");
}

void metrics_print(struct text *text)
{
    for (int i = 0; i < METRIC_COUNT; i++) {
        if (descriptions[i].help)
            print_heading(text, descriptions[i].series, descriptions[i].help);
        text_printf(text, "%s %" PRId64 "\n", descriptions[i].series, (int64_t)metric_values[i]);
    }
}

void metrics_print_one(struct text *text, const char *name, const char *help, double value)
{
    print_heading(text, name, help);
    text_printf(text, "%s %.15g\n", name, value);
}
