/* An agent's two calls. Neither holds a thread while it waits. */
#include <stdlib.h>

#include "common/clock.h"
#include "server/api/api.h"
#include "server/metrics.h"

/* Under the minute after which proxies commonly give up. */
#define WAIT_USUAL_SECONDS 50

struct sync {
    struct request *request;
    struct word network;
    struct sync_request asked;
    struct sync_reply reply;
    uint32_t hungry;
    struct change change;
};

static void free_sync(void *state)
{
    struct sync *sync = state;

    arena_free(&sync->asked.arena);
    sync_reply_free(&sync->reply);
    free(sync);
}

static bool apply_sync(struct schedule *schedule, void *context, struct error *err)
{
    struct sync *sync = context;

    return schedule_sync(schedule, sync->request->caller.host_id, sync->network.text, &sync->asked,
                         &sync->reply, &sync->hungry, err);
}

/* This runs in the order of the changes, so the generation is exactly what the sync has seen. */
static void on_committed(struct change *change)
{
    struct sync *sync = change->context;

    if (change->ok)
        sync->reply.generation =
            waiters_note_sync(sync->request->server->waiters, sync->request->caller.host_id,
                              appetite_of(&sync->asked, sync->hungry));
    request_resume(sync->request);
}

static void count_sync(const struct sync_reply *reply)
{
    int accepted = 0;

    for (int i = 0; i < reply->answer_count; i++)
        accepted += reply->answers[i].answer == ANSWER_ACCEPTED;
    metrics_add(METRIC_SYNCS, 1);
    metrics_add(METRIC_TASKS_LEASED, reply->lease_count);
    metrics_add(METRIC_REPORTS_ACCEPTED, accepted);
    metrics_add(METRIC_REPORTS_OTHER, reply->answer_count - accepted);
}

static bool answer_sync(struct request *request, struct error *err)
{
    struct sync *sync = request->state;
    struct text text = {0};

    if (!sync->change.ok) {
        *err = sync->change.err;
        return false;
    }
    count_sync(&sync->reply);
    api_log_hear_sync(request, &sync->asked);
    /* This is read after the generation, so an agent that misses a new serial is woken for it. */
    sync->reply.trust_serial = request->server->trust_serial;
    sync_reply_add_text(&text, &sync->reply);
    reply_bytes(request, "application/json", text.bytes, text.size);
    text_free(&text);
    return true;
}

bool api_sync(struct request *request, struct error *err)
{
    struct sync *sync = request_new_state(request, sizeof *sync, free_sync);

    sync->request = request;
    sync->network = request_network(request);
    sync->change =
        (struct change){apply_sync, on_committed, .context = sync, .is_refused_early = true};
    if (!sync_request_from_json(request->json, &sync->asked, err) ||
        !request_park(request, answer_sync, err))
        return false;
    writer_submit(request->server->writer, &sync->change);
    return true;
}

static void on_released(struct waiter *waiter)
{
    request_resume(waiter->context);
}

static bool answer_wait(struct request *request, struct error *err)
{
    (void)err;
    return reply_json(request, 200,
                      json_pack("{sb}", "sync", ((struct waiter *)request->state)->is_woken));
}

bool api_wait(struct request *request, struct error *err)
{
    struct waiter *waiter = request_new_state(request, sizeof *waiter, free);
    int64_t seconds = WAIT_USUAL_SECONDS;

    *waiter = (struct waiter){request->caller.host_id, .release = on_released, .context = request};
    if (!request_query_number(request, "generation", 0, ID_MAX, &waiter->generation, err) ||
        !request_query_number(request, "seconds", 1, ID_MAX, &seconds, err))
        return false;
    waiter->until_ms = clock_monotonic_ms() + LESSER(1000 * seconds, request_is_proxied(request)
                                                                         ? 1000 * WAIT_USUAL_SECONDS
                                                                         : WAIT_LONGEST_MS);
    if (waiters_are_full(request->server->waiters))
        return error_set(err, ERR_BUSY,
                         "as many agents are waiting as this server allows; poll with syncs");
    if (!request_park(request, answer_wait, err))
        return false;
    waiters_add(request->server->waiters, waiter);
    return true;
}
