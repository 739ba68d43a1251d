/* What a newcomer calls. */
#include <inttypes.h>
#include <stdio.h>

#include "server/api/api.h"
#include "server/tokens.h"

/* Leaves room for a number, should the name be taken. */
#define WISHED_NAME_BYTES 44

struct newcomer {
    struct token_row holder;
    char wished_name[WISHED_NAME_BYTES], account_name[NAME_BYTES], host_name[NAME_BYTES];
    char host_token[TOKEN_CHARACTERS + 1], account_token[TOKEN_CHARACTERS + 1];
};

bool api_project(struct request *request, struct error *err)
{
    (void)err;
    return reply_json(
        request, 200,
        json_pack("{so ss ss?}", "name", json_printable(request->server->config.name), "version",
                  LULL_VERSION, "role",
                  request->has_caller ? token_role_names[request->caller.role] : NULL));
}

static bool add_account(struct schedule *schedule, struct newcomer *newcomer, struct error *err)
{
    const char *wished = newcomer->wished_name[0] ? newcomer->wished_name : "volunteer";
    bool is_taken = true;
    int64_t number;

    snprintf(newcomer->account_name, NAME_BYTES, "%s", wished);
    if (!db_account_next_id(schedule->db, &number, err) ||
        (newcomer->wished_name[0] &&
         !db_account_name_is_taken(schedule->db, wished, &is_taken, err)))
        return false;
    while (is_taken) {
        snprintf(newcomer->account_name, NAME_BYTES, "%s-%" PRIu32, wished, (uint32_t)number++);
        if (!db_account_name_is_taken(schedule->db, newcomer->account_name, &is_taken, err))
            return false;
    }
    return db_account_add(schedule->db, newcomer->account_name, schedule->wall_ms,
                          &newcomer->holder.account_id, err) &&
           token_issue(schedule->db,
                       &(struct token_row){TOKEN_ACCOUNT, newcomer->holder.account_id, 0},
                       schedule->wall_ms, newcomer->account_token, err);
}

static bool add_host(struct schedule *schedule, void *context, struct error *err)
{
    struct newcomer *newcomer = context;
    struct token_row *holder = &newcomer->holder;

    return (holder->account_id
                ? db_account_name(schedule->db, holder->account_id, newcomer->account_name, err)
                : add_account(schedule, newcomer, err)) &&
           db_host_add(schedule->db, holder->account_id, newcomer->host_name, schedule->wall_ms,
                       &holder->host_id, err) &&
           token_issue(schedule->db, holder, schedule->wall_ms, newcomer->host_token, err);
}

bool api_join(struct request *request, struct error *err)
{
    struct newcomer newcomer = {
        .holder = {TOKEN_HOST, request->has_caller ? request->caller.account_id : 0, 0}};
    const json_t *json = request->json;

    if (json_string_length(json_object_get(json, "name")) >= WISHED_NAME_BYTES)
        return error_set(err, ERR_INVALID, "a name has at most %d bytes", WISHED_NAME_BYTES - 1);
    if ((json_has(json, "name") &&
         !json_get_text(json, "name", newcomer.wished_name, sizeof newcomer.wished_name, err)) ||
        (json_has(json, "host_name") &&
         !json_get_text(json, "host_name", newcomer.host_name, sizeof newcomer.host_name, err)) ||
        !writer_run(request->server->writer, add_host, &newcomer, err))
        return false;
    return reply_json(request, 201,
                      json_pack("{so ss sI ss ss*}", "project",
                                json_printable(request->server->config.name), "account",
                                newcomer.account_name, "host", (json_int_t)newcomer.holder.host_id,
                                "token", newcomer.host_token, "account_token",
                                newcomer.account_token[0] ? newcomer.account_token : NULL));
}
