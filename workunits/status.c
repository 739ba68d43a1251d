#include "workunits/commands.h"
#include "workunits/session.h"
#include "workunits/summary.h"

static void print_batches(const json_t *reply)
{
    json_t *batches = json_object_get(reply, "batches"), *batch;
    size_t i;

    if (json_array_size(batches) == 0)
        command_print("No batch has been submitted yet.");
    json_array_foreach(batches, i, batch)
        summary_print(batch);
    if (json_is_integer(json_object_get(reply, "next")))
        command_print("Older batches are not listed; \"lull status BATCH\" shows any one.");
}

static bool run(const struct arguments *arguments, struct error *err)
{
    const char *name = arguments->operand_count ? arguments->operands[0] : NULL;
    struct session session = {0};
    json_t *reply = NULL;
    const bool ok =
        (!name || session_check_name("a batch", name, err)) &&
        session_open(arguments, &session, err) &&
        http_get(session.http, name ? word_printf("/batches/%s", name).text : "/batches", &reply,
                 err);

    if (ok)
        (flag_given(arguments, "json") ? json_print : name ? summary_print : print_batches)(reply);
    if (ok)
        session_warn_of_expiry(&session);
    json_decref(reply);
    session_close(&session);
    return ok;
}

static const struct flag flags[] = {JSON_FLAG, {0}};

const struct command status_command = {
    "status", "[BATCH]", 0, 1, "Show batches' progress, and why any is waiting", flags, run};
