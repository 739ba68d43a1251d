#include <inttypes.h>

#include "common/log.h"
#include "common/protocol.h"
#include "common/spelling.h"
#include "workunits/commands.h"
#include "workunits/session.h"
#include "workunits/summary.h"

enum action {
    PAUSE,
    RESUME,
    CANCEL,
    RETRY,
    DELETE,
    PRIORITY,
    PUBLIC,
    PRIVATE,
};

static const char *const action_names[] = {"pause",    "resume", "cancel",  "retry", "delete",
                                           "priority", "public", "private", NULL};

static bool read_action(const struct arguments *arguments, int *action, json_t **body,
                        struct error *err)
{
    int64_t priority;

    *action = names_find(action_names, arguments->operands[0]);
    if (*action < 0) {
        error_record(err, ERR_USAGE, "\"%.60s\" is not one of the actions", arguments->operands[0]);
        return guess_append_list(action_names, arguments->operands[0], err);
    }
    if (arguments->operand_count != (*action == PRIORITY ? 3 : 2))
        return error_set(err, ERR_USAGE, "%s takes one batch%s", action_names[*action],
                         *action == PRIORITY ? " and a number" : "");
    if (!session_check_name("a batch", arguments->operands[1], err))
        return false;
    if (*action == PRIORITY && !value_parse_between("the priority", arguments->operands[2],
                                                    -PRIORITY_MOST, PRIORITY_MOST, &priority, err))
        return error_recode(err, ERR_USAGE);
    *body =
        *action == PRIORITY ? json_pack("{sI}", "priority", (json_int_t)priority) : json_object();
    return true;
}

static void describe(int action, const json_t *batch)
{
    const int64_t retried = json_integer_at(batch, "retried");

    if (action == DELETE) {
        log_line("Deleted %s, with its results.", json_string_at(batch, "name"));
        return;
    }
    if (action == RETRY && retried)
        log_line("%s will be run again.", word_count(retried, "failed unit").text);
    else if (action == RETRY)
        log_line("No unit has failed, so there is nothing to retry.");
    else if (action == PUBLIC)
        log_line("Anyone may now read its status and results, with no token.");
    else if (action == PRIVATE)
        log_line("It now takes its account's token to see it, or an admin's or a reader's of all.");
    summary_print(batch);
}

static bool run(const struct arguments *arguments, struct error *err)
{
    struct session session = {0};
    json_t *body = NULL, *reply = NULL;
    int action;
    const bool ok =
        read_action(arguments, &action, &body, err) && session_open(arguments, &session, err) &&
        http_post(session.http,
                  word_printf("/batches/%s/%s", arguments->operands[1], action_names[action]).text,
                  json_incref(body), &reply, err);

    if (ok && flag_given(arguments, "json"))
        json_print(reply);
    else if (ok)
        describe(action, reply);
    json_decref(body);
    json_decref(reply);
    session_close(&session);
    return ok;
}

static const struct flag flags[] = {JSON_FLAG, {0}};

const struct command batch_command = {
    "batch",
    "ACTION BATCH [N]",
    2,
    3,
    "Pause, resume, cancel, retry or delete a batch, or set its priority or who sees it\n"
    "\n"
    "  pause     lease no more of it; the tasks that are out go on\n"
    "  resume    go on after a pause; or run the rest of a batch that is held\n"
    "  cancel    stop it for good, running tasks too; its results stay\n"
    "  retry     run its failed units again\n"
    "  delete    remove a batch that is done or cancelled, with its results\n"
    "  priority  set it to N: among your batches, a higher one is served first\n"
    "  public    let anyone read its status, results and result files\n"
    "  private   undo that",
    flags,
    run};
