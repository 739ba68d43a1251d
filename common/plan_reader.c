#include "common/plan_reader.h"

#include "common/spelling.h"

bool plan_read_optional(struct plan_reader *reader, const json_t *json, const char *key,
                        const struct expr **expr, struct error *err)
{
    return !json_has(json, key) ||
           expr_parse(json_object_get(json, key), &reader->scope, expr, err) ||
           error_prefix(err, "\"%s\"", key);
}

bool plan_read_required(struct plan_reader *reader, const json_t *json, const char *key,
                        const struct expr **expr, struct error *err)
{
    if (!json_has(json, key))
        return error_set(err, ERR_INVALID, "\"%s\" is missing", key);
    return plan_read_optional(reader, json, key, expr, err);
}

const struct expr_name *plan_find_buffer(const struct plan_reader *reader, const json_t *json)
{
    const struct expr_name *found =
        json_is_string(json) ? expr_find_name(&reader->scope, json_string_value(json)) : NULL;

    return found && found->element ? found : NULL;
}

/* Otherwise the count would be fixed from zeros, and the buffer be empty with no word of it. */
static bool check_count_is_ready(const struct plan_reader *reader, const struct buffer *buffer,
                                 struct error *err)
{
    for (int i = 0; i < reader->app->buffer_count; i++) {
        const struct buffer *read = &reader->app->buffers[i];

        if ((buffer->reads & ~reader->named_before) >> i & 1 && read->role != ROLE_INPUT &&
            read->role != ROLE_TABLE)
            return error_set(err, ERR_INVALID,
                             "the size of %s is fixed here, at its first use, but it reads %s, "
                             "which no earlier step sets",
                             buffer->name, read->name);
    }
    return true;
}

bool plan_read_buffer(struct plan_reader *reader, const json_t *json, int *buffer,
                      struct error *err)
{
    const struct expr_name *found = plan_find_buffer(reader, json);

    if (found) {
        *buffer = found->index;
        reader->filled_tables |= (uint64_t)reader->in_setup << found->index;
        reader->named |= UINT64_C(1) << found->index;
        return check_count_is_ready(reader, &reader->app->buffers[found->index], err);
    }
    error_record(err, ERR_INVALID, "%s is not a buffer; %s",
                 json ? json_brief(json).text : "a missing name",
                 reader->in_setup ? "the setup may use only tables:" : "the buffers are");
    struct guess guess = {.typed = json_is_string(json) ? json_string_value(json) : ""};
    for (int i = 0; i < reader->scope.name_count; i++) {
        if (reader->names[i].element) {
            error_append(err, " %s", reader->names[i].name);
            guess_offer(&guess, reader->names[i].name);
        }
    }
    guess_append(guess, err);
    return json_is_string(json) && error_blame(err, json);
}

bool plan_read_writable(struct plan_reader *reader, const json_t *json, int *index,
                        struct error *err)
{
    if (!plan_read_buffer(reader, json, index, err))
        return false;
    const struct buffer *buffer = &reader->app->buffers[*index];
    if (buffer->role == ROLE_INPUT || buffer->file ||
        (buffer->role == ROLE_TABLE && !reader->in_setup))
        return error_set(err, ERR_INVALID, "%s is read-only; copy it to a state buffer first",
                         buffer->name);
    return true;
}
