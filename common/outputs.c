#include "common/outputs.h"

#include <inttypes.h>
#include <string.h>

void outputs_pack(struct text *packed, const struct output *output)
{
    text_add(packed, &output->size_bytes, sizeof output->size_bytes);
    if (output->bytes)
        text_add(packed, output->bytes, (size_t)output->size_bytes);
    else
        text_add(packed, &output->sha256, sizeof output->sha256);
}

static bool unpack_one(const unsigned char **at, const unsigned char *end, struct output *output)
{
    *output = (struct output){0};
    if (end - *at < 8)
        return false;
    memcpy(&output->size_bytes, *at, 8);
    *at += 8;
    const bool is_inline = output->size_bytes <= INLINE_MAX_BYTES;
    const int64_t stored = is_inline ? output->size_bytes : (int64_t)sizeof output->sha256;
    if (stored < 0 || stored > end - *at)
        return false;
    if (is_inline)
        output->bytes = *at;
    else
        memcpy(&output->sha256, *at, sizeof output->sha256);
    *at += stored;
    return true;
}

bool outputs_unpack(const struct app *app, const void *packed, size_t size,
                    struct output outputs[APP_MAX_OUTPUTS], struct error *err)
{
    const unsigned char *at = packed;

    for (int i = 0; i < app->output_count; i++) {
        const struct buffer *buffer = &app->buffers[app->outputs[i]];

        if (size == 0 || !unpack_one(&at, (const unsigned char *)packed + size, &outputs[i]) ||
            (buffer->role == ROLE_RESULT &&
             (size_t)outputs[i].size_bytes != buffer->element.size_bytes))
            return error_set(err, ERR_STORE, "the stored output %s is damaged", buffer->name);
    }
    return true;
}

json_t *output_to_json(const struct output *output)
{
    struct text encoded = {0};

    if (!output->bytes)
        return json_from_file_ref(&(struct file_ref){output->sha256, output->size_bytes});
    base64_add(&encoded, output->bytes, (size_t)output->size_bytes, BASE64_STANDARD);
    json_t *json = json_pack("{ss}", "data", text_string(&encoded));
    text_free(&encoded);
    return json;
}

static bool pack_json(const json_t *json, int64_t size_bytes, struct text *packed,
                      struct error *err)
{
    unsigned char bytes[INLINE_MAX_BYTES];
    struct output output = {.size_bytes = size_bytes};
    int64_t claimed;

    if (size_bytes > INLINE_MAX_BYTES) {
        if (!json_get_integer(json, "size", size_bytes, size_bytes, &claimed, err) ||
            !json_get_hash(json, "sha256", &output.sha256, err))
            return false;
    } else if (json_has(json, "data") && base64_parse(json_string_at(json, "data"), bytes,
                                                      (size_t)size_bytes, BASE64_STANDARD)) {
        output.bytes = bytes;
    } else {
        return error_set(err, ERR_INVALID, "\"data\" must be %" PRId64 " bytes in base64",
                         size_bytes);
    }
    outputs_pack(packed, &output);
    return true;
}

/* The size that a report gives for a bounded output. pack_json checks the rest. */
static bool read_size(const json_t *json, const struct buffer *buffer, int64_t *size_bytes,
                      struct error *err)
{
    const char *data = json_string_at(json, "data");
    const int64_t most_bytes = *size_bytes;

    if (json_has(json, "data"))
        *size_bytes = (int64_t)strcspn(data, "=") * 3 / 4;
    else if (!json_get_integer(json, "size", 0, FILE_MAX_BYTES, size_bytes, err))
        return false;
    return (*size_bytes <= most_bytes && *size_bytes % (int64_t)buffer->element.size_bytes == 0) ||
           error_set(err, ERR_INVALID,
                     "it has %" PRId64 " bytes, but must be whole elements, and at most %" PRId64,
                     *size_bytes, most_bytes);
}

bool outputs_from_json(const struct app *app, const struct unit *unit, const json_t *json,
                       struct text *packed, struct error *err)
{
    for (int i = 0; i < app->output_count; i++) {
        const struct buffer *buffer = &app->buffers[app->outputs[i]];
        const json_t *output = json_object_get(json, buffer->name);
        int64_t size_bytes = unit_buffer_bytes(app, unit, app->outputs[i]);

        if ((buffer->is_bounded && !read_size(output, buffer, &size_bytes, err)) ||
            !pack_json(output, size_bytes, packed, err))
            return error_prefix(err, "output %s", buffer->name);
    }
    return true;
}

struct file_ref output_file_ref(const struct output *output)
{
    return (struct file_ref){output->bytes ? hash_bytes(output->bytes, (size_t)output->size_bytes)
                                           : output->sha256,
                             output->size_bytes};
}

json_t *outputs_result_json(const struct app *app, const struct output *outputs)
{
    json_t *result = json_object();

    for (int i = 0; i < app->output_count; i++) {
        const struct buffer *buffer = &app->buffers[app->outputs[i]];

        if (buffer->role != ROLE_RESULT)
            continue;
        json_t *fields = record_to_json(&buffer->element, outputs[i].bytes);
        if (buffer->element.members)
            json_object_update_new(result, fields);
        else
            json_object_set_new(result, buffer->name, fields);
    }
    return result;
}
