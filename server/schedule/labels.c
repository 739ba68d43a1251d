#include "server/schedule/labels.h"

#include "db/units.h"

static bool add_label(struct text *specs, const json_t *name, const json_t *value,
                      struct error *err)
{
    const char *key = json_string_value(name);
    json_t *label;

    if (!json_is_string(value) && !json_is_integer(value) && !json_is_null(value))
        return error_set(err, ERR_INVALID, "the label \"%s\" is %s, but must be a string", key,
                         json_brief(value).text);
    if (!label_from_text(key,
                         json_is_string(value) ? json_string_value(value)
                         : json_is_null(value) ? ""
                                               : json_brief(value).text,
                         &label, err))
        return false;
    json_add_text(specs, name);
    text_add_string(specs, ":");
    json_add_text(specs, label);
    json_decref(label);
    return true;
}

bool labels_store(struct text *specs, const json_t *names, const json_t *values, size_t first,
                  struct error *err)
{
    if (!json_array_size(names))
        return true;
    specs->size--; /* the closing brace */
    for (size_t i = 0; i < json_array_size(names); i++) {
        text_add_string(specs, i ? "," : ",\"" LABELS_KEY "\":{");
        if (!add_label(specs, json_array_get(names, i), json_array_get(values, first + i), err))
            return false;
    }
    text_add_string(specs, "}}");
    return true;
}

bool labels_of_batch(struct db *db, int64_t batch_id, json_t **names, struct error *err)
{
    struct unit_row unit = {0};
    json_t *spec = NULL, *label;
    const char *name;
    const bool ok = db_unit_get(db, UNIT_ID(batch_id, 1), &unit, err) &&
                    json_parse(unit.spec.bytes, unit.spec.size, &spec, err);

    *names = ok ? json_array() : NULL;
    json_object_foreach(json_object_get(spec, LABELS_KEY), name, label)
        json_array_append_new(*names, json_string(name));
    json_decref(spec);
    text_free(&unit.spec);
    return ok;
}

static bool refuse_unknown(const char *name, const json_t *known, struct error *err)
{
    error_record(err, ERR_CONFLICT,
                 "the label \"%s\" is new, but a batch keeps the labels that its first unit has%s",
                 name, json_array_size(known) ? "" : ", which is none");
    for (size_t i = 0; i < json_array_size(known); i++)
        error_append(err, "%s%s", i ? ", " : ": ", json_string_value(json_array_get(known, i)));
    return false;
}

bool labels_check_known(struct db *db, int64_t batch_id, const json_t *names, struct error *err)
{
    json_t *known = NULL;
    bool ok = !json_array_size(names) || labels_of_batch(db, batch_id, &known, err);

    for (size_t i = 0; ok && i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));

        ok = label_find(known, name) >= 0 || refuse_unknown(name, known, err);
    }
    json_decref(known);
    return ok;
}
