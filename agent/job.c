#include "agent/job.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/formats.h"
#include "agent/job_join.h"
#include "agent/service.h"
#include "agent/settings.h"
#include "common/log.h"
#include "common/thread.h"

#define LINK_VARIABLE "LULL_LINK"
#define POOL_MOST_HOSTS 1024 /* on one node at once */

static const char *const own_flags[] = {"link", "allow", "pool", "set", NULL};

static const char *given_link(const struct arguments *arguments)
{
    const char *link =
        flag_given(arguments, "link") ? flag_value(arguments, "link") : getenv(LINK_VARIABLE);

    return link && link[0] ? link : NULL;
}

static bool blame_link(const struct arguments *arguments, struct error *err)
{
    return error_prefix(err, flag_given(arguments, "link") ? "--link" : LINK_VARIABLE);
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

    /* One of a newer format must be refused before anything has been changed. */
    if (!memberships_read(folder, joined, &count, err))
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

static bool join(const struct arguments *arguments, const struct link *link, int64_t end_at_ms,
                 struct job *job, struct error *err)
{
    const char *allowed = flag_value(arguments, "allow");

    /* A host from a pool keeps nothing that an earlier job allowed. */
    if (!allowed && !flag_given(arguments, "dir"))
        allowed = "none";
    return job_join(job, link, allowed, end_at_ms, err) ||
           (err->code == ERR_FORBIDDEN && blame_link(arguments, err));
}

bool job_begin(const struct arguments *arguments, int64_t end_at_ms, struct job *job,
               struct error *err)
{
    struct link link;

    *job = (struct job){.lock = -1};
    thread_hold_stop_signals();
    log_use_timestamps();
    if (!link_read(given_link(arguments), &link, err))
        return blame_link(arguments, err);
    return take_folder(arguments, &link, job, err) && formats_check(job->folder.text, err) &&
           control_open(job->folder.text, &job->control, err) &&
           prepare_folder(arguments, job->folder.text, err) &&
           apply_settings(arguments, job->folder.text, err) &&
           join(arguments, &link, end_at_ms, job, err);
}

void job_end(struct job *job)
{
    control_close(job->control);
    file_close(&job->lock); /* first, since NFS cannot remove a file that is open */
    if (job->is_temporary)
        folder_remove(job->folder.text);
}
