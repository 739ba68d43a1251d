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

char *input_names_leave_out(struct arena *arena, const char *spec)
{
    char *copy = arena_string(arena, spec), *mark = strstr(copy, MARK);

    if (mark)
        memcpy(mark, "}}}", sizeof "}}}");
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
