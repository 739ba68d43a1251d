/* Revoking one token, a host's, or all of an account's. */
#include <inttypes.h>

#include "server/api/access.h"
#include "server/api/api.h"
#include "server/tokens.h"

/* In one change, so that an account with very many hosts does not hold the writer. */
#define HOSTS_AT_ONCE 500

struct revocation {
    const struct token_row *caller;
    bool is_forced;
    struct hash id;
    int64_t account_id, host_id;
    enum token_role role; /* if it is one token, by its id */
    /* Of the latest change: */
    struct news news;
    int64_t count;
    bool took_admin, has_more;
};

static bool revoke_token(struct schedule *schedule, struct revocation *revocation,
                         const struct token_row *token, struct error *err)
{
    if (token->host_id)
        news_wake_host(&revocation->news, token->host_id);
    revocation->took_admin |= token->role == TOKEN_ADMIN;
    revocation->count++;
    return db_token_revoke(schedule->db, &token->hash, schedule->wall_ms, err);
}

static bool check_admin_remains(struct db *db, const struct revocation *revocation,
                                struct error *err)
{
    bool has_admin;

    if (!revocation->took_admin || revocation->is_forced)
        return true;
    return db_tokens_have_admin(db, &has_admin, err) &&
           (has_admin ||
            error_set(err, ERR_CONFLICT,
                      "that would leave no admin token that lasts, so nothing was revoked. Make "
                      "another first, or use force: \"lull-server link DIR --admin NAME\", on the "
                      "server's machine, is then the way back in"));
}

static bool revoke_by_id(struct schedule *schedule, void *context, struct error *err)
{
    struct revocation *revocation = context;
    struct token_row token;
    const bool exists = db_token_find_id(schedule->db, &revocation->id, &token, err);

    if (!exists && err->code != ERR_NOT_FOUND)
        return false;
    if (!exists || !access_sees_token(revocation->caller, &token))
        return error_set(err, ERR_NOT_FOUND, "there is no token with that id");
    revocation->account_id = token.account_id;
    revocation->role = token.role;
    return revoke_token(schedule, revocation, &token, err) &&
           check_admin_remains(schedule->db, revocation, err);
}

static bool revoke_some(struct schedule *schedule, struct revocation *revocation,
                        enum token_scope scope, int64_t holder_id, int64_t most, struct error *err)
{
    struct token_row token = {0};

    for (int64_t i = 0; db_token_following(schedule->db, scope, holder_id, &token, err); i++) {
        revocation->has_more = i == most;
        if (revocation->has_more)
            return true;
        if (!revoke_token(schedule, revocation, &token, err))
            return false;
    }
    return err->code == ERR_NOT_FOUND;
}

static bool revoke_of_host(struct schedule *schedule, void *context, struct error *err)
{
    struct revocation *revocation = context;
    struct host_row host;

    if (!db_host_get(schedule->db, revocation->host_id, &host, err))
        return false;
    revocation->account_id = host.origin.account_id;
    return revoke_some(schedule, revocation, TOKENS_OF_HOST, host.id, INT64_MAX, err);
}

/* Those that could add hosts go first, so this comes to an end. */
static bool revoke_of_account(struct schedule *schedule, void *context, struct error *err)
{
    struct revocation *revocation = context;
    const int64_t id = revocation->account_id;

    return revoke_some(schedule, revocation, TOKENS_OF_PERSON, id, INT64_MAX, err) &&
           check_admin_remains(schedule->db, revocation, err) &&
           revoke_some(schedule, revocation, TOKENS_OF_ACCOUNT, id, HOSTS_AT_ONCE, err);
}

/* The hosts' waits are ended last, so that each is refused and not merely woken. */
static bool commit(struct request *request, change_function *apply, struct revocation *revocation,
                   struct error *err)
{
    revocation->count = 0;
    revocation->took_admin = revocation->has_more = false;
    const bool ok = writer_run(request->server->writer, apply, revocation, err);
    if (ok) {
        request_announce_revocation(request);
        waiters_announce(request->server->waiters, &revocation->news);
    }
    news_free(&revocation->news);
    return ok;
}

static bool revoke_and_reply(struct request *request, change_function *apply,
                             struct revocation *revocation, struct error *err)
{
    char account[NAME_BYTES];
    int64_t total = 0;
    struct db *db;

    revocation->caller = &request->caller;
    if (json_has(request->json, "force") &&
        !json_get_bool(request->json, "force", &revocation->is_forced, err))
        return false;
    do {
        if (!commit(request, apply, revocation, err))
            return false;
        total += revocation->count;
    } while (revocation->has_more);
    if (!server_reader(request->server, &db, err) ||
        !db_account_name(db, revocation->account_id, account, err))
        return false;
    api_note(request, "%s of %s",
             revocation->role ? token_role_names[revocation->role]
                              : word_count(total, "token").text,
             account);
    return reply_json(
        request, 200,
        json_pack("{sI so}", "revoked", (json_int_t)total, "account", json_printable(account)));
}

bool api_token_revoke(struct request *request, struct error *err)
{
    struct revocation revocation = {0};

    return token_parse_id(request->parts[0], &revocation.id, err) &&
           revoke_and_reply(request, revoke_by_id, &revocation, err);
}

bool api_tokens_revoke(struct request *request, struct error *err)
{
    const json_t *json = request->json;
    struct revocation revocation = {0};
    struct account_row account;
    const char *name;
    struct db *db;

    if (json_has(json, "host") == json_has(json, "account"))
        return error_set(err, ERR_INVALID, "this takes either \"host\" or \"account\"");
    if (json_has(json, "host")) {
        if (!json_get_integer(json, "host", 1, ID_MAX, &revocation.host_id, err))
            return false;
        api_note(request, "host %" PRId64, revocation.host_id);
        return revoke_and_reply(request, revoke_of_host, &revocation, err);
    }
    if (!json_get_string(json, "account", &name, err) ||
        !server_reader(request->server, &db, err) || !db_account_named(db, name, &account, err))
        return false;
    revocation.account_id = account.id;
    api_note(request, "account %s", account.name);
    return revoke_and_reply(request, revoke_of_account, &revocation, err);
}
