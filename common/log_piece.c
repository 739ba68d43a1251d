#include "common/log_piece.h"

#include <string.h>

const char *const log_stream_names[LOG_STREAMS] = {"stdout", "stderr"};

json_t *log_piece_to_json(const struct log_piece *piece)
{
    json_t *json = json_pack("{sI sI sb}", "task", (json_int_t)piece->task, "attempt",
                             (json_int_t)piece->attempt, "paused", piece->is_paused);
    struct text encoded = {0};

    for (int i = 0; i < LOG_STREAMS; i++) {
        const struct log_part *part = &piece->parts[i];

        text_clear(&encoded);
        if (part->size)
            base64_add(&encoded, part->bytes, (size_t)part->size, BASE64_STANDARD);
        json_object_set_new(json, log_stream_names[i],
                            json_pack("{sI ss}", "offset", (json_int_t)part->offset, "data",
                                      text_string(&encoded)));
    }
    text_free(&encoded);
    return json;
}

static bool read_part(const json_t *json, struct arena *arena, struct log_part *part,
                      struct error *err)
{
    const char *data = json_string_at(json, "data");

    part->size = (int64_t)strcspn(data, "=") * 3 / 4;
    if (part->size > LOG_PART_MOST_BYTES)
        return error_set(err, ERR_INVALID, "\"data\" holds more than the limit of %s",
                         word_bytes(LOG_PART_MOST_BYTES).text);
    char *bytes = arena_new(arena, (size_t)part->size + 1, 1);
    part->bytes = bytes;
    return json_get_integer(json, "offset", 0, FILE_MAX_BYTES, &part->offset, err) &&
           (base64_parse(data, bytes, (size_t)part->size, BASE64_STANDARD) ||
            error_set(err, ERR_INVALID, "\"data\" must be base64"));
}

bool log_piece_from_json(const json_t *json, struct arena *arena, struct log_piece *piece,
                         struct error *err)
{
    *piece = (struct log_piece){.is_paused = json_is_true(json_object_get(json, "paused"))};
    if (!json_get_integer(json, "task", 1, EXACT_IN_DOUBLE, &piece->task, err) ||
        !json_get_integer(json, "attempt", 1, INT32_MAX, &piece->attempt, err))
        return false;
    for (int i = 0; i < LOG_STREAMS; i++)
        if (!read_part(json_object_get(json, log_stream_names[i]), arena, &piece->parts[i], err))
            return error_prefix(err, "%s", log_stream_names[i]);
    return true;
}

int64_t log_tail_end(const struct log_tail *tail)
{
    return tail->offset + (int64_t)tail->bytes.size;
}

void log_tail_add(struct log_tail *tail, const struct log_part *part, int64_t most_bytes)
{
    if (part->offset > log_tail_end(tail)) {
        text_clear(&tail->bytes);
        tail->offset = part->offset;
    }
    const int64_t known = log_tail_end(tail) - part->offset;

    if (known < part->size)
        text_add(&tail->bytes, part->bytes + known, (size_t)(part->size - known));
    if ((int64_t)tail->bytes.size < 2 * most_bytes)
        return;
    const int64_t dropped = (int64_t)tail->bytes.size - most_bytes;

    memmove(tail->bytes.bytes, tail->bytes.bytes + dropped, (size_t)most_bytes + 1);
    tail->bytes.size = (size_t)most_bytes;
    tail->offset += dropped;
}

struct log_part log_tail_read(const struct log_tail *tail, int64_t offset, int64_t most_bytes,
                              struct arena *arena)
{
    struct log_part part = {.offset = GREATER(offset, tail->offset)};

    part.size = LESSER(GREATER(log_tail_end(tail) - part.offset, 0), most_bytes);
    if (part.size)
        part.bytes = memcpy(arena_new(arena, (size_t)part.size, 1),
                            tail->bytes.bytes + (part.offset - tail->offset), (size_t)part.size);
    return part;
}

void log_tail_clear(struct log_tail *tail)
{
    text_free(&tail->bytes);
    *tail = (struct log_tail){0};
}
