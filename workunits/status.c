#include <inttypes.h>

#include "workunits/commands.h"
#include "workunits/session.h"

static void print_batch(const json_t *batch)
{
    const json_t *units = json_object_get(batch, "units"),
                 *waiting = json_object_get(batch, "waiting");

    command_print("%s: %s. %" PRId64 " of %s valid, %" PRId64 " failed. %s version %" PRId64
                  ", quorum %" PRId64 ".",
                  json_string_at(batch, "name"), json_string_at(batch, "state"),
                  json_integer_at(units, "valid"),
                  word_count(json_integer_at(units, "total"), "unit").text,
                  json_integer_at(units, "failed"), json_string_at(batch, "app"),
                  json_integer_at(batch, "version"), json_integer_at(batch, "quorum"));
    if (json_is_object(waiting))
        command_print("  Waiting: %s.", json_string_at(waiting, "detail"));
    if (json_string_at(batch, "last_problem")[0])
        command_print("  Latest problem: %s", json_string_at(batch, "last_problem"));
}

static void print_batches(const json_t *reply)
{
    json_t *batches = json_object_get(reply, "batches"), *batch;
    size_t i;

    if (json_array_size(batches) == 0)
        command_print("No batch has been submitted yet.");
    json_array_foreach(batches, i, batch)
        print_batch(batch);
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
        (flag_given(arguments, "json") ? json_print : name ? print_batch : print_batches)(reply);
    json_decref(reply);
    session_close(&session);
    return ok;
}

static const struct flag flags[] = {JSON_FLAG, {0}};

const struct command status_command = {
    "status", "[BATCH]", 0, 1, "Show batches' progress, and why any is waiting", flags, run};
