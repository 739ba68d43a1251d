#include "server/schedule/input_names.h"

#include <string.h>

#include "common/protocol.h"

/* Nothing before the end of "inputs" closes two objects at once. */
#define MARK "}},\"" INPUT_NAMES_KEY "\":"

bool input_names_store(struct text *specs, const struct app *app, const json_t *unit,
                       const struct unit_columns *columns, struct error *err)
{
    json_t *names = NULL;
    bool ok = true;

    for (int i = 0; ok && i < app->buffer_count; i++) {
        if (app->buffers[i].role != ROLE_INPUT)
            continue;
        const char *input = app->buffers[i].name, *name;
        const json_t *file = columns ? json_array_get(unit, (size_t)columns->inputs[i])
                                     : json_object_get(json_object_get(unit, "inputs"), input);
        if (!json_has(file, "name"))
            continue;
        names = names ? names : json_object();
        ok = (json_get_string(file, "name", &name, err) &&
              (strlen(name) <= INPUT_NAME_MAX_BYTES ||
               error_set(err, ERR_INVALID, "\"name\" has more than %d bytes",
                         INPUT_NAME_MAX_BYTES))) ||
             error_prefix(err, "input %s", input);
        if (ok)
            json_object_set_new(names, input, json_printable(name));
    }
    if (ok && names) {
        specs->size -= strlen("}}}");
        text_add_string(specs, MARK);
        json_add_text(specs, names);
        text_add_string(specs, "}");
    }
    json_decref(names);
    return ok;
}

bool input_names_are_in(const char *spec)
{
    return strstr(spec, MARK) != NULL;
}

static bool note_named(struct db *db, int64_t unit_id, const struct app *app, uint64_t *named,
                       struct error *err)
{
    struct unit_row unit = {0};
    json_t *spec = NULL;
    /* The last unit is not there while an append is being brought over. */
    const bool ok = db_unit_get(db, unit_id, &unit, err)
                        ? json_parse(unit.spec.bytes, unit.spec.size, &spec, err)
                        : err->code == ERR_NOT_FOUND;

    for (int i = 0; i < app->buffer_count; i++)
        if (json_has(json_object_get(spec, INPUT_NAMES_KEY), app->buffers[i].name))
            *named |= UINT64_C(1) << i;
    json_decref(spec);
    text_free(&unit.spec);
    return ok;
}

bool input_names_of_batch(struct db *db, const struct batch_row *batch, const struct app *app,
                          uint64_t *named, struct error *err)
{
    *named = 0;
    return !app_input_count(app) ||
           (note_named(db, UNIT_ID(batch->id, 1), app, named, err) &&
            note_named(db, UNIT_ID(batch->id, batch->unit_count), app, named, err));
}

/* No string in "params" or "inputs" has a brace, so counting braces finds where they end. */
char *input_names_leave_out(struct arena *arena, const char *spec)
{
    char *copy = arena_string(arena, spec);
    int depth = 0;

    for (char *at = copy; (at = strpbrk(at, "{}")); at++) {
        depth += *at == '{' ? 1 : -1;
        if (depth == 1 && text_starts_with(at, "},") && !text_starts_with(at, "},\"inputs\":"))
            memcpy(at, "}}", sizeof "}}");
    }
    return copy;
}

void input_names_put_back(json_t *spec)
{
    const char *input;
    json_t *name;

    json_object_foreach(json_object_get(spec, INPUT_NAMES_KEY), input, name)
        json_object_set(json_object_get(json_object_get(spec, "inputs"), input), "name", name);
    json_object_del(spec, INPUT_NAMES_KEY);
}
