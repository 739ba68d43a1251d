/* What a newcomer calls. */
#include <inttypes.h>
#include <stdio.h>

#include "server/api/api.h"
#include "server/api/plain_name.h"
#include "server/tokens.h"

/* Leaves room for a number, should the name be taken. */
#define WISHED_NAME_BYTES 44

struct newcomer {
    const struct token_row *caller;
    struct token_row holder;
    char wished_name[WISHED_NAME_BYTES], account_name[NAME_BYTES], host_name[NAME_BYTES];
    char host_token[TOKEN_CHARACTERS + 1], account_token[TOKEN_CHARACTERS + 1];
};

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
                       &(struct token_row){.role = TOKEN_ACCOUNT,
                                           .account_id = newcomer->holder.account_id},
                       schedule->wall_ms, newcomer->account_token, err);
}

/* In the change itself, so that two who come together cannot share an invitation's last use. */
static bool use_token(struct schedule *schedule, const struct token_row *caller, struct error *err)
{
    struct token_row now;

    return caller->role == TOKEN_NONE ||
           (token_check(schedule->db, &caller->hash, schedule->wall_ms, &now, err) &&
            (caller->role != TOKEN_INVITE || db_token_count_use(schedule->db, &caller->hash, err)));
}

static bool add_host(struct schedule *schedule, void *context, struct error *err)
{
    struct newcomer *newcomer = context;
    struct token_row *holder = &newcomer->holder;

    return use_token(schedule, newcomer->caller, err) &&
           (holder->account_id
                ? db_account_name(schedule->db, holder->account_id, newcomer->account_name, err)
                : add_account(schedule, newcomer, err)) &&
           db_host_add(schedule->db, holder->account_id, newcomer->host_name, schedule->wall_ms,
                       &holder->host_id, err) &&
           token_issue(schedule->db, holder, schedule->wall_ms, newcomer->host_token, err);
}

static bool check_pace(struct request *request, struct error *err)
{
    const struct config *config = &request->server->config;
    const struct token_row *caller = &request->caller;
    const bool is_invited = caller->role == TOKEN_INVITE;

    if (caller->role == TOKEN_ACCOUNT)
        return request_take_ration(request, RATION_ADDED_HOSTS,
                                   (struct pace){config->account_hosts_per_hour, 3600},
                                   (uint64_t)caller->account_id) ||
               error_set(err, ERR_BUSY, "this account is past the server's limit of %s an hour",
                         word_count(config->account_hosts_per_hour, "new host").text);
    return request_take_ration(request, RATION_JOINS, (struct pace){config->joins_per_hour, 3600},
                               is_invited ? token_key(caller)
                                          : address_network_key(&request->address)) ||
           error_set(err, ERR_BUSY,
                     "this %s is past the server's limit of %s an hour: try again later, or add "
                     "this machine to an account with the link from \"lull-agent link\"",
                     is_invited ? "invitation" : "network",
                     word_count(config->joins_per_hour, "new account").text);
}

bool api_join(struct request *request, struct error *err)
{
    const struct token_row *caller = &request->caller;
    struct newcomer newcomer = {
        .caller = caller,
        .holder = {.role = TOKEN_HOST,
                   .account_id = caller->role == TOKEN_ACCOUNT ? caller->account_id : 0}};
    const json_t *json = request->json;

    if (!request->has_caller && request->server->config.joining == JOINING_BY_INVITATION)
        return error_set(err, ERR_FORBIDDEN,
                         "this project is joined by invitation: ask its operator for a link");
    if (json_string_length(json_object_get(json, "name")) >= WISHED_NAME_BYTES)
        return error_set(err, ERR_INVALID, "a name has at most %d bytes", WISHED_NAME_BYTES - 1);
    if ((json_has(json, "name") &&
         !json_get_text(json, "name", newcomer.wished_name, sizeof newcomer.wished_name, err)) ||
        (json_has(json, "host_name") &&
         !json_get_text(json, "host_name", newcomer.host_name, sizeof newcomer.host_name, err)))
        return false;
    plain_name_make(newcomer.wished_name);
    plain_name_make(newcomer.host_name);
    if (!check_pace(request, err) || !writer_run(request->server->writer, add_host, &newcomer, err))
        return false;
    return reply_json(
        request, 201,
        json_pack("{so ss sI sI ss ss*}", "project", json_printable(request->server->config.name),
                  "account", newcomer.account_name, "account_id",
                  (json_int_t)newcomer.holder.account_id, "host",
                  (json_int_t)newcomer.holder.host_id, "token", newcomer.host_token,
                  "account_token", newcomer.account_token[0] ? newcomer.account_token : NULL));
}
