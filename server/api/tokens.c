/* Making and listing tokens. */
#include "server/tokens.h"

#include "common/clock.h"
#include "server/api/access.h"
#include "server/api/api.h"

#define ACCOUNT_MAX_TOKENS 10000
#define INVITE_MAX_USES 1000000
#define TOKEN_LONGEST_SECONDS (INT64_C(3650) * 86400)
#define INVITE_USUAL_SECONDS (INT64_C(7) * 86400)

struct order {
    const struct token_row *caller;
    const char *account_name; /* NULL for the caller's */
    int64_t lasts_seconds;
    bool is_forced, has_new_account;
    struct token_row token;
    char secret[TOKEN_CHARACTERS + 1];
};

static bool describe(struct db *db, const struct token_row *token, json_t **json, struct error *err)
{
    char account[NAME_BYTES], host[NAME_BYTES];
    const char *state = token_has_expired(token, clock_wall_ms()) ? "expired"
                        : token_is_used_up(token)                 ? "used"
                                                                  : "good";

    if (!db_account_name(db, token->account_id, account, err) ||
        (token->host_id && !db_host_name(db, token->host_id, host, err)))
        return false;
    *json = json_pack("{ss ss so so ss ss ss?}", "id", token_id(&token->hash).text, "role",
                      token_role_names[token->role], "account", json_printable(account), "label",
                      json_printable(token->host_id ? host : token->label), "state", state,
                      "created", clock_format(token->created_ms).text, "expires",
                      token->expires_ms ? clock_format(token->expires_ms).text : NULL);
    if (token->role == TOKEN_READER)
        json_object_set_new(*json, "all", json_boolean(token->sees_all));
    if (token->role == TOKEN_HOST)
        json_object_set_new(*json, "host", json_integer(token->host_id));
    if (token->role == TOKEN_INVITE)
        json_object_update_new(*json, json_pack("{sI sI}", "uses", (json_int_t)token->most_uses,
                                                "used", (json_int_t)token->use_count));
    return true;
}

static bool read_role(const json_t *json, struct token_row *token, struct error *err)
{
    int role = 0;

    if (!json_get_choice(json, "role", token_role_names + TOKEN_ADMIN, &role, err) ||
        (json_has(json, "all") && !json_get_bool(json, "all", &token->sees_all, err)))
        return false;
    token->role = TOKEN_ADMIN + role;
    if (token->role == TOKEN_HOST)
        return error_set(err, ERR_INVALID,
                         "a host gets its token by joining; an account token lets one join");
    if (token->sees_all && token->role != TOKEN_READER)
        return error_set(err, ERR_INVALID, "\"all\" is only for a reader");
    return !json_has(json, "uses") || token->role == TOKEN_INVITE ||
           error_set(err, ERR_INVALID, "\"uses\" is only for an invitation");
}

static bool read_order(const json_t *json, struct order *order, struct error *err)
{
    struct token_row *token = &order->token;

    if (!read_role(json, token, err))
        return false;
    if (json_string_length(json_object_get(json, "label")) >= sizeof token->label)
        return error_set(err, ERR_INVALID, "a label has at most %d bytes", TOKEN_LABEL_BYTES - 1);
    token->most_uses = token->role == TOKEN_INVITE;
    order->lasts_seconds = token->role == TOKEN_INVITE ? INVITE_USUAL_SECONDS : 0;
    return (!json_has(json, "account") ||
            json_get_string(json, "account", &order->account_name, err)) &&
           (!json_has(json, "label") ||
            json_get_text(json, "label", token->label, sizeof token->label, err)) &&
           (!json_has(json, "uses") ||
            json_get_integer(json, "uses", 0, INVITE_MAX_USES, &token->most_uses, err)) &&
           (!json_has(json, "seconds") ||
            json_get_integer(json, "seconds", 0, TOKEN_LONGEST_SECONDS, &order->lasts_seconds,
                             err)) &&
           (!json_has(json, "force") || json_get_bool(json, "force", &order->is_forced, err));
}

/* A submitter hears the same of any account but its own, whether or not there is one. */
static bool find_own_account(struct db *db, const struct token_row *caller, const char *name,
                             struct error *err)
{
    struct account_row account = {0};

    if (!db_account_named(db, name, &account, err) && err->code != ERR_NOT_FOUND)
        return false;
    return account.id == caller->account_id ||
           error_set(err, ERR_FORBIDDEN, "only an admin has a say in another account's tokens");
}

static bool find_holder(struct schedule *schedule, struct order *order, struct error *err)
{
    const char *name = order->account_name;
    struct account_row account;

    order->token.account_id = order->caller->account_id;
    if (!name)
        return true;
    if (order->caller->role != TOKEN_ADMIN)
        return find_own_account(schedule->db, order->caller, name, err);
    if (db_account_named(schedule->db, name, &account, err)) {
        order->token.account_id = account.id;
        return account.is_reserved || order->is_forced ||
               error_set(err, ERR_CONFLICT,
                         "%s is a volunteer's account, and anyone may join under any name: choose "
                         "another, or use force if you know who holds it",
                         account.name);
    }
    if (err->code != ERR_NOT_FOUND)
        return false;
    if (!text_is_name(name))
        return error_set(err, ERR_INVALID, "a new account's name takes " NAME_RULE);
    order->has_new_account = true;
    return db_account_add(schedule->db, name, schedule->wall_ms, &order->token.account_id, err);
}

static bool make_room(struct schedule *schedule, int64_t account_id, struct error *err)
{
    int64_t count;

    if (!db_tokens_count_of_person(schedule->db, account_id, &count, err) ||
        (count >= ACCOUNT_MAX_TOKENS &&
         (!db_tokens_drop_spent(schedule->db, account_id, schedule->wall_ms, err) ||
          !db_tokens_count_of_person(schedule->db, account_id, &count, err))))
        return false;
    return count < ACCOUNT_MAX_TOKENS ||
           error_set(err, ERR_CONFLICT,
                     "that account has %d tokens, which is the limit: revoke some",
                     ACCOUNT_MAX_TOKENS);
}

/* The caller's token is checked here too, so that it makes none after it has been revoked. */
static bool issue(struct schedule *schedule, void *context, struct error *err)
{
    struct order *order = context;
    struct token_row *token = &order->token, caller;

    token->is_issued = true;
    token->created_ms = schedule->wall_ms;
    token->expires_ms = order->lasts_seconds ? schedule->wall_ms + 1000 * order->lasts_seconds : 0;
    if (!token_check(schedule->db, &order->caller->hash, schedule->wall_ms, &caller, err) ||
        !find_holder(schedule, order, err) || !make_room(schedule, token->account_id, err))
        return false;
    /* Or else a submitter whose time is up could go on reading. */
    if (caller.role != TOKEN_ADMIN && caller.expires_ms)
        token->expires_ms =
            token->expires_ms ? LESSER(token->expires_ms, caller.expires_ms) : caller.expires_ms;
    if (!token_issue(schedule->db, token, schedule->wall_ms, order->secret, err))
        return false;
    token->hash = hash_bytes(order->secret, TOKEN_CHARACTERS);
    return true;
}

bool api_token_create(struct request *request, struct error *err)
{
    struct order order = {.caller = &request->caller};
    const struct token_row *token = &order.token;
    json_t *reply;
    struct db *db;

    if (!read_order(request->json, &order, err))
        return false;
    api_note(request, "%s%s", token_role_names[token->role], token->sees_all ? " of all" : "");
    if (request->caller.role != TOKEN_ADMIN && (token->role != TOKEN_READER || token->sees_all))
        return error_set(err, ERR_FORBIDDEN,
                         "a submitter may make only a reader of its own account's batches");
    if (!writer_run(request->server->writer, issue, &order, err) ||
        !server_reader(request->server, &db, err) || !describe(db, token, &reply, err))
        return false;
    api_note(request, "token %s, account %s", token_id(&token->hash).text,
             json_string_at(reply, "account"));
    json_object_update_new(reply, json_pack("{ss sb so}", "token", order.secret, "new_account",
                                            order.has_new_account, "link",
                                            token->role == TOKEN_MONITOR
                                                ? json_null()
                                                : api_link_json(request->server, order.secret)));
    return reply_json(request, 201, reply);
}

struct page {
    enum token_scope scope;
    int64_t account_id, limit;
    struct token_row last;
    bool has_more;
};

static bool choose_page(struct request *request, struct db *db, struct page *page,
                        struct error *err)
{
    const char *name = request_query(request, "account"), *after = request_query(request, "after");
    struct account_row account;

    if (!request_query_number(request, "limit", 1, PAGE_MAX_ROWS, &page->limit, err) ||
        (after && !token_parse_id(after, &page->last.hash, err)))
        return false;
    if (request->caller.role != TOKEN_ADMIN) {
        page->scope = TOKENS_OF_PERSON;
        page->account_id = request->caller.account_id;
        return !name || find_own_account(db, &request->caller, name, err);
    }
    page->scope = name ? TOKENS_OF_ACCOUNT : TOKENS_ISSUED;
    if (name && !db_account_named(db, name, &account, err))
        return false;
    page->account_id = name ? account.id : 0;
    return true;
}

static bool list_tokens(struct db *db, const struct token_row *caller, struct page *page,
                        json_t *list, struct error *err)
{
    json_t *description;

    for (struct token_row token = page->last;
         db_token_following(db, page->scope, page->account_id, &token, err);) {
        if (!access_sees_token(caller, &token))
            continue;
        page->has_more = (int64_t)json_array_size(list) == page->limit;
        if (page->has_more)
            return true;
        if (!describe(db, &token, &description, err))
            return false;
        json_array_append_new(list, description);
        page->last = token;
    }
    return err->code == ERR_NOT_FOUND;
}

bool api_tokens(struct request *request, struct error *err)
{
    struct page page = {.limit = PAGE_USUAL_ROWS};
    json_t *list = json_array();
    struct db *db;
    const bool ok = server_reader(request->server, &db, err) &&
                    choose_page(request, db, &page, err) &&
                    list_tokens(db, &request->caller, &page, list, err) &&
                    reply_json(request, 200,
                               json_pack("{sO ss?}", "tokens", list, "next",
                                         page.has_more ? token_id(&page.last.hash).text : NULL));

    json_decref(list);
    return ok;
}
