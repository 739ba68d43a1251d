#include "agent/job_answer.h"

#include "agent/orders.h"
#include "agent/work/describe.h"

/* It has no devices or readings yet, so commands find those out as they do with no agent. */
static bool describe_wait(const char *folder, json_t **status, struct error *err)
{
    if (!describe_folder(folder, status, err))
        return false;
    json_object_set_new(*status, "joining", json_true());
    json_object_set_new(*status, "summary",
                        json_string("Not computing, because this job is waiting to join its "
                                    "project; its log says why."));
    return true;
}

static bool take_order(const char *folder, const json_t *request, struct error *err)
{
    const char *command = json_string_at(request, "command");

    if (text_equal(command, "set"))
        return orders_set(folder, request, err);
    if (text_equal(command, "pause") || text_equal(command, "resume"))
        return orders_pause_folder(folder, request, err);
    return text_equal(command, "reload") ||
           error_set(err, ERR_BUSY,
                     "the job in %s is waiting to join: stop it, or try again once it has joined",
                     folder);
}

bool job_answer(void *job, const json_t *request, const struct caller *caller, json_t **reply,
                struct error *err)
{
    const char *folder = ((const struct job *)job)->folder.text;

    if (text_equal(json_string_at(request, "command"), "status"))
        return describe_wait(folder, reply, err);
    if (!caller->is_owner)
        return error_set(err, ERR_FORBIDDEN, "only the job's own user or root may do that");
    if (!take_order(folder, request, err))
        return false;
    *reply = json_pack("{ss}", "message", "The job will take that up as it joins.");
    return true;
}
