#include "common/direct.h"

#include <string.h>

#include "common/log.h"

/* For less, the extra calls cost the server more than carrying the bytes does. */
#define DIRECT_LEAST_BYTES MIB
/* Rounds in a row that may bring the store nothing, once it has a part that is worth keeping. */
#define MOST_IDLE_ROUNDS 3
#define SHUN_MS 600000
#define MOST_HEADERS 4
#define STORE_REPLY_MAX_BYTES (16 * KIB)

/* The server may choose only the store's own kind of header. */
static bool read_headers(const json_t *plan, const char *headers[MOST_HEADERS + 1],
                         struct error *err)
{
    json_t *list, *header;
    size_t i;

    if (!json_get_array(plan, "headers", MOST_HEADERS, &list, err))
        return false;
    json_array_foreach(list, i, header) {
        headers[i] = json_string_value(header);
        if (!headers[i] || !text_starts_with(headers[i], "x-amz-") || strpbrk(headers[i], "\r\n"))
            return error_set(err, ERR_INVALID, "the server names a header that is not the store's");
    }
    return true;
}

static bool send_part(const struct sending *sending, const json_t *part, struct http_store store,
                      struct error *err)
{
    struct http_upload piece = {.fd = sending->fd};
    struct text reply = {0};
    const bool ok =
        json_get_string(part, "url", &store.url, err) &&
        json_get_integer(part, "offset", 0, sending->size_bytes, &piece.offset, err) &&
        json_get_integer(part, "size", 1, sending->size_bytes - piece.offset, &piece.size_bytes,
                         err) &&
        http_fetch(sending->http, (struct http_call){"PUT", .upload = &piece, .store = &store},
                   STORE_REPLY_MAX_BYTES, &reply, err);

    text_free(&reply);
    return ok;
}

static bool send_parts(const struct sending *sending, const json_t *plan, struct error *err)
{
    const char *headers[MOST_HEADERS + 1] = {0};
    const struct http_store store = {.authority = json_string_at(plan, "authority"), headers};
    json_t *parts, *part;
    size_t i;

    if (!read_headers(plan, headers, err) || !json_get_array(plan, "parts", SIZE_MAX, &parts, err))
        return false;
    json_array_foreach(parts, i, part)
        if (!send_part(sending, part, store, err))
            return false;
    return true;
}

static bool ask_for_plan(const struct sending *sending, json_t **plan, struct error *err)
{
    json_t *body = json_pack("{sI}", "size", (json_int_t)sending->size_bytes);
    const bool ok = http_fetch_json(
        sending->http,
        (struct http_call){"POST", sending->api_path, body, .patience_ms = sending->patience_ms},
        plan, err);

    json_decref(body);
    return ok;
}

bool direct_upload(const struct sending *sending, const json_t *state, bool *is_complete,
                   struct error *store_failure, struct error *err)
{
    const int64_t relayed_bytes = json_integer_at(state, "received");
    bool goes_on = json_is_true(json_object_get(state, "direct")) &&
                   sending->size_bytes >= DIRECT_LEAST_BYTES && !http_shuns_store(sending->http);
    int64_t reached_bytes = -1;
    int idle_rounds = 0;

    *is_complete = json_is_true(json_object_get(state, "complete"));
    while (goes_on && !*is_complete) {
        json_t *plan;

        if (!ask_for_plan(sending, &plan, err))
            return false;
        const int64_t received_bytes = json_integer_at(plan, "received");
        *is_complete = json_is_true(json_object_get(plan, "complete"));
        idle_rounds = received_bytes > reached_bytes ? 0 : idle_rounds + 1;
        reached_bytes = GREATER(reached_bytes, received_bytes);
        *sending->received_bytes = GREATER(*sending->received_bytes, received_bytes);
        /* Of the two ways, the one that has got further goes on. */
        goes_on = received_bytes >= relayed_bytes && received_bytes < sending->size_bytes &&
                  idle_rounds < (received_bytes ? MOST_IDLE_ROUNDS : 1);
        if (goes_on && send_parts(sending, plan, store_failure))
            store_failure->code = ERR_NONE;
        json_decref(plan);
    }
    return true;
}

void direct_give_up(struct http *http, const struct error *store_failure)
{
    log_line("Files go through the project's server for now, and not straight to its store: %s",
             store_failure->message);
    http_shun_store(http, SHUN_MS);
}
