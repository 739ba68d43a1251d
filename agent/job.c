#include "agent/job.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/enrol.h"
#include "agent/formats.h"
#include "agent/service.h"
#include "agent/settings.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"

#define LINK_VARIABLE "LULL_LINK"
#define JOIN_PATIENCE_MS 3600000
#define POOL_MOST_HOSTS 1024 /* on one node at once */
#define SIGNAL_CHECK_MS 20

static const char *const own_flags[] = {"link", "allow", "pool", "set", NULL};

static const char *given_link(const struct arguments *arguments)
{
    const char *link =
        flag_given(arguments, "link") ? flag_value(arguments, "link") : getenv(LINK_VARIABLE);

    return link && link[0] ? link : NULL;
}

static const char *first_given(const struct arguments *arguments, const char *const *names)
{
    while (*names && !flag_given(arguments, *names))
        names++;
    return *names;
}

/* The variable is also a researcher's login, which must not change what their own agent does. */
bool job_is_meant(const struct arguments *arguments)
{
    static const char *const terms[] = {"time-limit", "exit-without-work", NULL};
    struct error unused;
    struct path folder;

    if (!given_link(arguments) || flag_given(arguments, "wait-for-join"))
        return false;
    return first_given(arguments, own_flags) || first_given(arguments, terms) ||
           !folder_choose_own(arguments, &folder, &unused) || !folder_has_joined(folder.text);
}

bool job_refuse_flags(const struct arguments *arguments, struct error *err)
{
    const char *name = first_given(arguments, own_flags);

    if (name && flag_given(arguments, "wait-for-join"))
        return error_set(err, ERR_USAGE, "--%s does not go with --wait-for-join", name);
    return !name ||
           error_set(err, ERR_USAGE,
                     "--%s is for a job, whose link goes in " LINK_VARIABLE " or --link", name);
}

/* Each folder is for one node and one link. So its lock need not hold between nodes, as on many
 * shared file systems it does not, and its host always meets the same few devices. */
static bool take_from_pool(const char *pool, const struct link *link, struct job *job,
                           struct error *err)
{
    const struct hash token = hash_bytes(link->token, strlen(link->token));
    char node[HOST_NAME_MAX + 1] = "";

    gethostname(node, sizeof node - 1);
    for (int number = 1; number <= POOL_MOST_HOSTS; number++) {
        job->folder = path_printf("%s/%s/%s.%d", pool, hash_brief(&token).text, node, number);
        if (!folder_make(job->folder.text, 0700, err))
            return false;
        if (folder_lock(job->folder.text, &job->lock, err))
            return true;
        if (err->code != ERR_BUSY)
            return false;
    }
    return error_set(err, ERR_TOO_LARGE, "a pool serves at most %d jobs on one node",
                     POOL_MOST_HOSTS);
}

static bool take_folder(const struct arguments *arguments, const struct link *link, struct job *job,
                        struct error *err)
{
    const char *pool = flag_value(arguments, "pool"), *chosen = flag_value(arguments, "dir");

    if (pool && chosen)
        return error_set(err, ERR_USAGE, "give --dir or --pool, not both");
    if (chosen && service_has_folder(chosen))
        return error_set(err, ERR_USAGE, "%s is the service's folder, which a job cannot use",
                         chosen);
    if (pool)
        return take_from_pool(pool, link, job, err);
    if (chosen)
        job->folder = path_printf("%s", chosen);
    else
        job->is_temporary = folder_make_temporary(&job->folder, err);
    if (!(chosen ? folder_make(chosen, 0700, err) : job->is_temporary))
        return false;
    return folder_lock(job->folder.text, &job->lock, err) ||
           (err->code == ERR_BUSY &&
            error_set(err, ERR_BUSY,
                      "an agent is already running in %s. Jobs that run side by side take "
                      "--pool, or no folder at all",
                      job->folder.text));
}

static bool prepare_folder(const struct arguments *arguments, const char *folder, struct error *err)
{
    struct membership joined[AGENT_MAX_PROJECTS];
    int count;

    if (!formats_check(folder, err) || !memberships_read(folder, joined, &count, err))
        return false;
    /* These were meant for an earlier job. */
    if (flag_given(arguments, "pool")) {
        unlink(agent_settings_path(folder).text);
        unlink(path_join(folder, PAUSES_FILE).text);
    }
    return folder_prepare(folder, err);
}

static bool apply_settings(const struct arguments *arguments, const char *folder, struct error *err)
{
    for (int i = 0; i < arguments->flag_count; i++) {
        const char *setting = arguments->flags[i].value;

        if (!text_equal(arguments->flags[i].flag->name, "set"))
            continue;
        const size_t size = strcspn(setting, "=");
        if (!setting[size])
            return error_set(err, ERR_USAGE, "--set takes KEY=VALUE, not \"%.60s\"", setting);
        if (!agent_settings_change(folder, "", word_printf("%.*s", (int)size, setting).text,
                                   setting + size + 1, err))
            return err->code == ERR_INVALID && error_recode(err, ERR_USAGE);
    }
    return true;
}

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

static bool join(const struct arguments *arguments, const struct link *link, int64_t end_at_ms,
                 struct job *job, struct error *err)
{
    const int64_t left_ms = end_at_ms ? end_at_ms - clock_monotonic_ms() : JOIN_PATIENCE_MS;
    const int64_t patience_ms = LESSER(left_ms, JOIN_PATIENCE_MS);
    const char *allowed = flag_value(arguments, "allow");
    struct membership joined[AGENT_MAX_PROJECTS] = {0}, *membership;
    struct vigil vigil = {job, &link->url, end_at_ms, false};
    int count;

    if (!memberships_read(job->folder.text, joined, &count, err))
        return false;
    for (int i = 0; i < count; i++)
        joined[i].link = membership_present_link(job->folder.text, &joined[i]);
    /* A host from a pool keeps nothing that an earlier job allowed. */
    if (!allowed && !flag_given(arguments, "dir"))
        allowed = "none";
    const pthread_t thread = thread_start(end_at_signal_or_limit, &vigil);
    const bool ok =
        enrol_find_place(joined, count, link, &membership, err) &&
        enrol_read_allowed(allowed, membership, err) &&
        (check_account(link, patience_ms, err) ||
         (err->code == ERR_FORBIDDEN &&
          error_prefix(err, flag_given(arguments, "link") ? "--link" : LINK_VARIABLE))) &&
        enrol_host(link, NULL, patience_ms, membership, err);
    vigil.is_over = true;
    pthread_join(thread, NULL);
    if (ok)
        log_line("This job is host %" PRId64 ", in %s.", membership->host, job->folder.text);
    return ok && membership_write(job->folder.text, membership, err);
}

bool job_begin(const struct arguments *arguments, int64_t end_at_ms, struct job *job,
               struct error *err)
{
    struct link link;

    *job = (struct job){.lock = -1};
    thread_hold_stop_signals();
    log_use_timestamps();
    if (!link_read(given_link(arguments), &link, err))
        return error_prefix(err, flag_given(arguments, "link") ? "--link" : LINK_VARIABLE);
    return take_folder(arguments, &link, job, err) &&
           prepare_folder(arguments, job->folder.text, err) &&
           apply_settings(arguments, job->folder.text, err) &&
           join(arguments, &link, end_at_ms, job, err);
}

void job_end(struct job *job)
{
    file_close(&job->lock); /* first, since NFS cannot remove a file that is open */
    if (job->is_temporary)
        folder_remove(job->folder.text);
}
