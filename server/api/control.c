/* Pausing, resuming, cancelling, retrying and deleting a batch, and setting its priority. */
#include "server/schedule/control.h"

#include "server/api/api.h"

static bool apply(struct schedule *schedule, void *control, struct error *err)
{
    return control_apply(schedule, control, err);
}

static bool act(struct request *request, struct control control, struct error *err)
{
    control.batch_name = request->parts[0];
    if (!writer_run(request->server->writer, apply, &control, err))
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

    return json_get_int(request->json, "priority", -PRIORITY_MOST, PRIORITY_MOST, &control.priority,
                        err) &&
           act(request, control, err);
}
