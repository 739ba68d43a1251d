/* The thread that stays parked at a project's server, to hear of work or a cancellation at once. */
#include <inttypes.h>

#include "agent/work/threads.h"
#include "common/clock.h"

/* A server may answer sooner, and does behind a reverse proxy. */
#define LONG_WAIT_SECONDS 240
/* For a network that cuts silent connections, as proxies commonly do after a minute. */
#define SHORT_WAIT_SECONDS 50
#define SHORT_WAITS_MS 3600000
/* However the server answers, this thread does not spin. */
#define LEAST_SPACING_MS 20

static bool hear(struct http *http, int64_t generation, int seconds, bool *has_news)
{
    const struct word path =
        word_printf("/agent/wait?generation=%" PRId64 "&seconds=%d", generation, seconds);
    struct error unused; /* the next sync will meet the same trouble, and report it */
    json_t *reply;
    const bool ok = http_fetch_json(
        http, (struct http_call){.path = path.text, .patience_ms = seconds * INT64_C(1000)}, &reply,
        &unused);

    *has_news = json_is_true(json_object_get(reply, "sync"));
    json_decref(reply);
    return ok;
}

static void rest_until(struct project *project, int64_t until_ms)
{
    while (!project->is_stopping && clock_monotonic_ms() < until_ms)
        agent_wait(project->agent, until_ms);
}

void *listen_for_news(void *context)
{
    const struct courier *courier = context;
    struct project *project = courier->project;
    struct agent *agent = project->agent;
    struct backoff backoff = {0};
    int64_t short_until_ms = 0;
    bool has_news;

    agent_lock(agent);
    while (!project->is_stopping) {
        const int64_t generation = project->generation, began_ms = clock_monotonic_ms();

        if (!generation) {
            agent_wait(agent, INT64_MAX);
            continue;
        }
        agent_unlock(agent);
        const int seconds = began_ms < short_until_ms ? SHORT_WAIT_SECONDS : LONG_WAIT_SECONDS;
        const bool ok = hear(courier->http, generation, seconds, &has_news);
        if (!ok && clock_monotonic_ms() - began_ms > SHORT_WAIT_SECONDS * INT64_C(1000))
            short_until_ms = clock_monotonic_ms() + SHORT_WAITS_MS;
        agent_lock(agent);
        backoff = ok ? (struct backoff){0} : agent_back_off(backoff, BACKOFF_LONGEST_MS);
        /* Where the server will not park us, this becomes polling. */
        if (!ok)
            rest_until(project, GREATER(backoff.until_ms, project_retry_at_ms(courier->http)));
        /* If a sync has come between, it may have seen this news: the next wait will tell. */
        if (!ok || (has_news && project->generation == generation)) {
            project->generation = 0;
            project->must_sync = true;
            agent_notify(agent);
        }
        rest_until(project, began_ms + LEAST_SPACING_MS);
    }
    agent_unlock(agent);
    return NULL;
}
