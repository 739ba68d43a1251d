/* The audit log. An entry is on disk before its action begins, so no crash can leave an action
 * unrecorded; at worst its outcome is. */
#include "db/audit.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "server/api/api.h"
#include "server/tokens.h"

struct recording {
    const struct request *request;
    struct audit_row entry;
};

void api_note(struct request *request, const char *format, ...)
{
    char line[AUDIT_TEXT_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_add_item(&request->note, line);
}

/* Someone may well paste a token where its id should go. */
static bool add_part(struct db *db, const char *part, struct text *action, struct error *err)
{
    const struct hash hash = hash_bytes(part, strlen(part));
    struct token_row token;
    const bool is_secret = db_token_find(db, &hash, &token, err);

    text_add_string(action, is_secret ? "(a token)" : part);
    return is_secret || err->code == ERR_NOT_FOUND;
}

static bool name_action(struct db *db, struct recording *recording, struct error *err)
{
    const struct request *request = recording->request;
    struct text action = {0};
    bool ok = true;
    int part = 0;

    text_printf(&action, "%s ", request->route->method);
    for (const char *at = request->route->pattern; ok && *at; at++) {
        if (*at == '*')
            ok = add_part(db, request->parts[part++], &action, err);
        else
            text_add(&action, at, 1);
    }
    text_copy_printable(recording->entry.action, sizeof recording->entry.action, action.bytes);
    text_free(&action);
    return ok;
}

static bool begin(struct schedule *schedule, void *context, struct error *err)
{
    struct recording *recording = context;
    const struct token_row *caller = &recording->request->caller;
    struct audit_row *entry = &recording->entry;

    entry->at_ms = schedule->wall_ms;
    text_copy_printable(entry->role, sizeof entry->role, token_role_names[caller->role]);
    text_copy_printable(entry->token, sizeof entry->token, token_id(&caller->hash).text);
    text_copy_printable(entry->address, sizeof entry->address,
                        address_format(&recording->request->address).text);
    return db_account_name(schedule->db, caller->account_id, entry->account, err) &&
           name_action(schedule->db, recording, err) && db_audit_begin(schedule->db, entry, err);
}

static bool end(struct schedule *schedule, void *entry, struct error *err)
{
    return db_audit_end(schedule->db, entry, err);
}

bool api_run_audited(struct request *request, struct error *err)
{
    struct recording recording = {.request = request};
    struct audit_row *entry = &recording.entry;
    struct error failure;

    if (!writer_run(request->server->writer, begin, &recording, err))
        return false;
    const bool ok = request_readmit(request, err) && request->route->handle(request, err);
    entry->status = (int)(ok ? request->status : reply_status_of(request, err));
    text_copy_printable(entry->detail, sizeof entry->detail, text_string(&request->note));
    /* The action stands, and its caller must hear so. */
    if (!writer_run(request->server->writer, end, entry, &failure))
        log_line("The audit log lacks the outcome of %s, which was %d: %s", entry->action,
                 entry->status, failure.message);
    return ok;
}

static json_t *describe(const struct audit_row *entry)
{
    return json_pack("{sI ss so ss ss ss so so so}", "id", (json_int_t)entry->id, "time",
                     clock_format(entry->at_ms).text, "account", json_printable(entry->account),
                     "role", entry->role, "token", entry->token, "address", entry->address,
                     "action", json_printable(entry->action), "status",
                     api_integer_or_null(entry->status), "detail", json_printable(entry->detail));
}

/* *next is left 0 if there are no more. */
static bool list_entries(struct db *db, int64_t before, int64_t limit, json_t *list, int64_t *next,
                         struct error *err)
{
    for (struct audit_row entry; db_audit_before(db, before, &entry, err); before = entry.id) {
        if ((int64_t)json_array_size(list) == limit) {
            *next = before;
            return true;
        }
        json_array_append_new(list, describe(&entry));
    }
    return err->code == ERR_NOT_FOUND;
}

bool api_audit(struct request *request, struct error *err)
{
    int64_t before = ID_MAX, limit = PAGE_USUAL_ROWS, next = 0;
    json_t *list = json_array();
    struct db *db;
    const bool ok =
        request_query_number(request, "before", 1, ID_MAX, &before, err) &&
        request_query_number(request, "limit", 1, PAGE_MAX_ROWS, &limit, err) &&
        server_reader(request->server, &db, err) &&
        list_entries(db, before, limit, list, &next, err) &&
        reply_json(request, 200,
                   json_pack("{sO so}", "entries", list, "next", api_integer_or_null(next)));

    json_decref(list);
    return ok;
}
