/* Calls whose whole reply is wanted in memory, and so is bounded. */
#include "common/http_parts.h"

#define REPLY_MAX_BYTES (16 * MIB)
/* Parsed, a value may take a hundred times its text. The fullest sync reply has under 100,000. */
#define REPLY_MAX_VALUES 250000

struct bounded_body {
    struct text *body;
    int64_t limit_bytes;
};

static bool collect(void *context, const char *bytes, size_t size, struct error *err)
{
    const struct bounded_body *bounded = context;

    if ((int64_t)(bounded->body->size + size) > bounded->limit_bytes)
        return error_set(err, ERR_TOO_LARGE, "the server's reply is larger than the limit of %s",
                         word_bytes(bounded->limit_bytes).text);
    text_add(bounded->body, bytes, size);
    return true;
}

bool http_fetch(struct http *http, struct http_call call, int64_t limit_bytes, struct text *body,
                struct error *err)
{
    call.sink = collect;
    call.context = &(struct bounded_body){body, limit_bytes};
    return http_stream(http, &call, err);
}

/* It counts what is inside strings too, which errs on the safe side. */
static bool check_value_count(const struct text *body, struct error *err)
{
    size_t count = 0;

    for (size_t i = 0; i < body->size; i++)
        count += body->bytes[i] == ',' || body->bytes[i] == '[' || body->bytes[i] == '{';
    return count <= REPLY_MAX_VALUES ||
           error_set(err, ERR_TOO_LARGE, "the server's reply has more than the limit of %d values",
                     REPLY_MAX_VALUES);
}

bool http_fetch_json(struct http *http, struct http_call call, json_t **reply, struct error *err)
{
    const int64_t limit_bytes = call.json_limit_bytes ? call.json_limit_bytes : REPLY_MAX_BYTES;
    struct text body = {0};

    *reply = NULL;
    const bool ok = http_fetch(http, call, limit_bytes, &body, err) &&
                    check_value_count(&body, err) &&
                    (json_parse(body.bytes, body.size, reply, err) ||
                     error_set(err, ERR_NETWORK, "%s does not answer as a lull server does",
                               http->link.url.text));
    text_free(&body);
    return ok;
}

bool http_get(struct http *http, const char *path, json_t **reply, struct error *err)
{
    return http_fetch_json(http, (struct http_call){.path = path}, reply, err);
}

bool http_post(struct http *http, const char *path, json_t *body, json_t **reply, struct error *err)
{
    const bool ok =
        http_fetch_json(http, (struct http_call){"POST", path, .json = body}, reply, err);

    json_decref(body);
    return ok;
}
