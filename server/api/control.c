/* Pausing, resuming, cancelling, retrying and deleting a batch, and setting its priority and who
 * sees it. */
#include "server/schedule/control.h"

#include "db/access.h"
#include "server/api/access.h"
#include "server/api/api.h"

struct steering {
    const struct token_row *caller;
    struct control *control;
};

static bool apply(struct schedule *schedule, void *context, struct error *err)
{
    const struct steering *steering = context;
    struct control *control = steering->control;

    return access_find_own_batch(schedule->db, steering->caller, control->batch_name,
                                 &control->before, err) &&
           control_apply(schedule, control, err);
}

static bool act(struct request *request, struct control control, struct error *err)
{
    control.batch_name = request->parts[0];
    if (!writer_run(request->server->writer, apply, &(struct steering){&request->caller, &control},
                    err))
        return false;
    if (control.action == CONTROL_DELETE)
        return reply_json(request, 200,
                          json_pack("{ss ss}", "name", control.before.name, "state", "deleted"));
    return api_reply_batch(
        request, control.before.id,
        control.action == CONTROL_RETRY
            ? json_pack("{sI}", "retried", (json_int_t)control.before.failed_count)
            : NULL,
        err);
}

bool api_batch_pause(struct request *request, struct error *err)
{
    return act(request, (struct control){.action = CONTROL_PAUSE}, err);
}

bool api_batch_resume(struct request *request, struct error *err)
{
    return act(request, (struct control){.action = CONTROL_RESUME}, err);
}

bool api_batch_cancel(struct request *request, struct error *err)
{
    return act(request, (struct control){.action = CONTROL_CANCEL}, err);
}

bool api_batch_retry(struct request *request, struct error *err)
{
    return act(request, (struct control){.action = CONTROL_RETRY}, err);
}

bool api_batch_delete(struct request *request, struct error *err)
{
    return act(request, (struct control){.action = CONTROL_DELETE}, err);
}

bool api_batch_priority(struct request *request, struct error *err)
{
    struct control control = {.action = CONTROL_PRIORITY};

    if (!json_get_int(request->json, "priority", -PRIORITY_MOST, PRIORITY_MOST, &control.priority,
                      err))
        return false;
    api_note(request, "priority %d", control.priority);
    return act(request, control, err);
}

struct showing {
    const struct request *request;
    bool is_public;
    struct batch_row batch;
};

static bool set_public(struct schedule *schedule, void *context, struct error *err)
{
    struct showing *showing = context;
    const struct request *request = showing->request;

    return access_find_own_batch(schedule->db, &request->caller, request->parts[0], &showing->batch,
                                 err) &&
           db_batch_set_public(schedule->db, showing->batch.id, showing->is_public, err);
}

static bool show(struct request *request, bool is_public, struct error *err)
{
    struct showing showing = {.request = request, .is_public = is_public};

    return writer_run(request->server->writer, set_public, &showing, err) &&
           api_reply_batch(request, showing.batch.id, NULL, err);
}

bool api_batch_public(struct request *request, struct error *err)
{
    return show(request, true, err);
}

bool api_batch_private(struct request *request, struct error *err)
{
    return show(request, false, err);
}
