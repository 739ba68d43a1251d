/* What the project is, and the links that lead to it. */
#include "server/api/api.h"
#include "server/tokens.h"

/* From the folder's join link, which follows the trust file. That file's own token, should someone
 * have put one there, is never given out. */
json_t *api_link_json(const struct server *server, const char *token)
{
    struct text file = {0}, text = {0};
    struct error unused;
    struct link link;
    json_t *json = json_null();

    if (file_read_text(path_join(server->folder, JOIN_LINK_FILE).text, 4 * KIB, &file, &unused) &&
        link_parse(text_string(&file), &link, &unused) &&
        (!server->config.url[0] || url_parse(server->config.url, &link.url, &unused))) {
        text_copy_printable(link.token, sizeof link.token, token);
        link_add(&text, &link);
        json = json_string(text.bytes);
    }
    text_free(&file);
    text_free(&text);
    return json;
}

bool api_project(struct request *request, struct error *err)
{
    const struct config *config = &request->server->config;
    const struct token_row *caller = &request->caller;
    /* An invitation's account is its maker's, which is not its holder's business. */
    const bool has_account = request->has_caller && caller->role != TOKEN_INVITE;
    char account[NAME_BYTES];
    struct db *db;

    if (has_account && (!server_reader(request->server, &db, err) ||
                        !db_account_name(db, caller->account_id, account, err)))
        return false;
    json_t *reply = json_pack(
        "{so so so ss ss so}", "name", json_printable(config->name), "description",
        json_printable(config->description), "url", json_printable(config->url), "version",
        LULL_VERSION, "joining", joining_names[config->joining], "join_link",
        config->joining == JOINING_OPEN ? api_link_json(request->server, "") : json_null());
    json_object_update_new(
        reply, json_pack("{ss? so so ss?}", "role",
                         request->has_caller ? token_role_names[caller->role] : NULL, "account",
                         has_account ? json_printable(account) : json_null(), "account_id",
                         api_integer_or_null(has_account ? caller->account_id : 0), "token_id",
                         request->has_caller ? token_id(&caller->hash).text : NULL));
    return reply_json(request, 200, reply);
}
