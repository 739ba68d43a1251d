#include "agent/job_join.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdatomic.h>
#include <unistd.h>

#include "agent/enrol.h"
#include "common/backoff.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"

#define JOIN_PATIENCE_MS 3600000
/* Enough for a server to restart. A node that has no way out should not keep its GPU for longer. */
#define OUTAGE_PATIENCE_MS 120000
#define OUTAGE_LONGEST_WAIT_MS 10000
#define SIGNAL_CHECK_MS 20

/* With any other link each job would be a new account, and the cluster could agree with itself. */
static bool check_account(const struct link *link, int64_t patience_ms, struct error *err)
{
    struct word role;

    return enrol_ask_role(link, patience_ms, &role, err) &&
           (text_equal(role.text, "account") ||
            error_set(err, ERR_FORBIDDEN,
                      "a job takes an account's link, so that all of a cluster's jobs count as one "
                      "volunteer. Get one with \"lull-agent --dir DIR join LINK\" and then "
                      "\"lull-agent --dir DIR link\", or from the project's operator"));
}

static bool enrol_through_outage(const struct link *link, int64_t give_up_ms,
                                 struct membership *membership, struct error *err)
{
    struct backoff backoff = {0};

    while (!check_account(link, give_up_ms - clock_monotonic_ms(), err) ||
           !enrol_host(link, NULL, give_up_ms - clock_monotonic_ms(), membership, err)) {
        const int64_t now_ms = clock_monotonic_ms();

        if (backoff.failures == 0)
            give_up_ms = LESSER(give_up_ms, now_ms + OUTAGE_PATIENCE_MS);
        backoff =
            backoff_after_failure(backoff, now_ms, OUTAGE_LONGEST_WAIT_MS, randombytes_random());
        if (err->code != ERR_NETWORK || backoff.until_ms >= give_up_ms)
            return false;
        if (backoff.failures == 1)
            log_line("Cannot join yet: %s. This job tries again by itself, for %s.", err->message,
                     word_duration(give_up_ms - now_ms).text);
        clock_sleep_ms(backoff.until_ms - now_ms);
    }
    return true;
}

struct vigil {
    struct job *job;
    const struct url *url;
    int64_t end_at_ms;
    atomic_bool is_over;
};

/* A join may wait for minutes inside the HTTP client, where it has nothing to save. */
static void *end_at_signal_or_limit(void *context)
{
    struct vigil *vigil = context;

    while (!vigil->is_over) {
        if (thread_await_signal(SIGNAL_CHECK_MS) != SIGNAL_NONE) {
            log_line("Stopping, before having joined.");
            job_end(vigil->job);
            _exit(0);
        }
        if (vigil->end_at_ms && clock_monotonic_ms() >= vigil->end_at_ms && !vigil->is_over) {
            log_line("lull-agent: cannot join: %s has not answered within the time limit",
                     vigil->url->text);
            job_end(vigil->job);
            _exit(1);
        }
    }
    return NULL;
}

/* So as not to undo a "lull-agent join" that came while this one waited. */
static bool keep_if_changed(const char *folder, struct membership *membership, const json_t *before,
                            struct error *err)
{
    json_t *now = membership_to_json(membership);
    const bool is_same = json_equal(before, now);

    json_decref(now);
    return is_same || membership_write(folder, membership, err);
}

bool job_join(struct job *job, const struct link *link, const char *allowed, int64_t end_at_ms,
              struct memberships *joined, struct error *err)
{
    const int64_t latest_ms = clock_monotonic_ms() + JOIN_PATIENCE_MS;
    const int64_t give_up_ms = end_at_ms ? LESSER(end_at_ms, latest_ms) : latest_ms;
    struct vigil vigil = {job, &link->url, end_at_ms, false};
    struct membership *membership;

    for (int i = 0; i < joined->count; i++)
        joined->list[i].link = membership_present_link(job->folder.text, &joined->list[i]);
    const pthread_t thread = thread_start(end_at_signal_or_limit, &vigil);
    bool ok = enrol_find_place(joined->list, joined->count, link, &membership, err);
    json_t *before = ok ? membership_to_json(membership) : NULL;
    ok = ok && enrol_read_allowed(allowed, membership, err) &&
         enrol_through_outage(link, give_up_ms, membership, err);
    vigil.is_over = true;
    pthread_join(thread, NULL);
    ok = ok && keep_if_changed(job->folder.text, membership, before, err);
    json_decref(before);
    if (ok)
        log_line("This job is host %" PRId64 ", in %s.", membership->host, job->folder.text);
    return ok;
}
