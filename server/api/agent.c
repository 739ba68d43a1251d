/* An agent's two calls. Neither holds a thread while it waits. */
#include <stdlib.h>

#include "common/clock.h"
#include "server/api/api.h"

/* Under the minute after which proxies commonly give up. */
#define WAIT_LONGEST_MS 50000

struct sync {
    struct request *request;
    struct word network;
    struct sync_request asked;
    struct sync_reply reply;
    bool is_hungry;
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
                         &sync->reply, &sync->is_hungry, err);
}

/* This runs in the order of the changes, so the generation is exactly what the sync has seen. */
static void on_committed(struct change *change)
{
    struct sync *sync = change->context;

    if (change->ok)
        sync->reply.generation = waiters_note_sync(sync->request->server->waiters,
                                                   sync->request->caller.host_id, sync->is_hungry);
    request_resume(sync->request);
}

static bool answer_sync(struct request *request, struct error *err)
{
    const struct sync *sync = request->state;

    if (!sync->change.ok)
        *err = sync->change.err;
    return sync->change.ok && reply_json(request, 200, sync_reply_to_json(&sync->reply));
}

bool api_sync(struct request *request, struct error *err)
{
    struct sync *sync = request_new_state(request, sizeof *sync, free_sync);

    sync->request = request;
    sync->network = request_network(request);
    sync->change = (struct change){apply_sync, on_committed, .context = sync};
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

    *waiter = (struct waiter){request->caller.host_id, 0, clock_monotonic_ms() + WAIT_LONGEST_MS,
                              on_released, .context = request};
    if (!request_query_number(request, "generation", 0, ID_MAX, &waiter->generation, err))
        return false;
    if (waiters_are_full(request->server->waiters))
        return error_set(err, ERR_BUSY,
                         "as many agents are waiting as this server allows; poll with syncs");
    if (!request_park(request, answer_wait, err))
        return false;
    waiters_add(request->server->waiters, waiter);
    return true;
}
