#include "agent/job_join.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdatomic.h>
#include <unistd.h>

#include "agent/enrol.h"
#include "agent/job_answer.h"
#include "common/backoff.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"

#define JOIN_PATIENCE_MS 3600000
/* Enough for a server to restart. A node that has no way out should not keep its GPU for longer. */
#define OUTAGE_PATIENCE_MS 120000
#define OUTAGE_LONGEST_WAIT_MS 10000
/* Before the time limit, so that the job ends with the cause that this try meets. */
#define LAST_TRY_MS 1000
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
    int64_t last_try_ms = 0;

    while (!check_account(link, give_up_ms - clock_monotonic_ms(), err) ||
           !enrol_host(link, NULL, give_up_ms - clock_monotonic_ms(), membership, err)) {
        const int64_t now_ms = clock_monotonic_ms();

        /* So long a try was a wait for a busy server, and this outage is another. */
        if (now_ms - backoff.until_ms > OUTAGE_PATIENCE_MS)
            backoff = (struct backoff){0};
        if (backoff.failures == 0)
            last_try_ms = LESSER(give_up_ms - LAST_TRY_MS, now_ms + OUTAGE_PATIENCE_MS);
        if (err->code != ERR_NETWORK || now_ms >= last_try_ms)
            return false;
        if (backoff.failures == 0)
            log_line("Cannot join yet: %s. This job tries again by itself, for %s.", err->message,
                     word_duration(last_try_ms - now_ms).text);
        backoff =
            backoff_after_failure(backoff, now_ms, OUTAGE_LONGEST_WAIT_MS, randombytes_random());
        clock_sleep_ms(LESSER(backoff.until_ms, last_try_ms) - now_ms);
    }
    return true;
}

struct vigil {
    struct job *job;
    const struct url *url;
    int64_t end_at_ms;
    atomic_bool is_over;
};

static _Noreturn void end_unjoined(struct job *job, int status)
{
    control_stop_serving(job->control);
    job_end(job);
    _exit(status);
}

/* A join may wait for minutes inside the HTTP client, where it has nothing to save. */
static void *end_at_signal_or_limit(void *context)
{
    struct vigil *vigil = context;

    while (!vigil->is_over) {
        if (thread_await_signal(SIGNAL_CHECK_MS) != SIGNAL_NONE) {
            log_line("Stopping, before having joined.");
            end_unjoined(vigil->job, 0);
        }
        if (vigil->end_at_ms && clock_monotonic_ms() >= vigil->end_at_ms && !vigil->is_over) {
            log_line("lull-agent: cannot join: %s has not answered within the time limit",
                     vigil->url->text);
            end_unjoined(vigil->job, 1);
        }
    }
    return NULL;
}

/* The folder's membership of the link's project as it is now, or else a blank one. */
static bool read_membership(const char *folder, const struct link *link, struct membership *found,
                            struct error *err)
{
    struct membership joined[AGENT_MAX_PROJECTS] = {0}, *place;
    int count;

    if (!memberships_read_present(folder, joined, &count, err) ||
        !enrol_find_place(joined, count, link, &place, err))
        return false;
    *found = *place;
    return true;
}

/* Commands that came during the wait have the last word: the job adds only its way in. */
static bool keep(const char *folder, const struct link *link, int64_t former_host,
                 struct membership *ours, struct error *err)
{
    struct membership kept;

    if (!read_membership(folder, link, &kept, err))
        return false;
    if (kept.host && (kept.host != former_host || kept.link.serial > ours->link.serial)) {
        *ours = kept;
        return true;
    }
    if (kept.host) {
        ours->allows_cpu = kept.allows_cpu;
        ours->allows_programs = kept.allows_programs;
        ours->share = kept.share;
    }
    return membership_write(folder, ours, err);
}

static bool join(struct job *job, const struct link *link, const char *allowed, int64_t give_up_ms,
                 struct error *err)
{
    const char *folder = job->folder.text;
    struct membership membership;

    /* What it allows is written first, so that a later command can take that back. */
    if (!read_membership(folder, link, &membership, err) ||
        !enrol_read_allowed(allowed, &membership, err) ||
        (membership.host && !membership_write(folder, &membership, err)))
        return false;
    const int64_t former_host = membership.host;
    log_line("Joining %s, in %s.", link->url.text, folder);
    if (!enrol_through_outage(link, give_up_ms, &membership, err) ||
        !keep(folder, link, former_host, &membership, err))
        return false;
    log_line("This job is host %" PRId64 ", in %s.", membership.host, folder);
    return true;
}

bool job_join(struct job *job, const struct link *link, const char *allowed, int64_t end_at_ms,
              struct error *err)
{
    const int64_t latest_ms = clock_monotonic_ms() + JOIN_PATIENCE_MS;
    struct vigil vigil = {job, &link->url, end_at_ms, false};

    control_serve(job->control, job_answer, job);
    const pthread_t thread = thread_start(end_at_signal_or_limit, &vigil);
    const bool ok =
        join(job, link, allowed, end_at_ms ? LESSER(end_at_ms, latest_ms) : latest_ms, err);
    vigil.is_over = true;
    pthread_join(thread, NULL);
    control_stop_serving(job->control);
    return ok;
}
