#include "common/record.h"

#include <inttypes.h>
#include <string.h>

static bool read_element(const json_t *json, int depth, struct arena *arena, struct field *field,
                         struct error *err);

static bool read_bound(const json_t *json, const char *key, double *bound, struct error *err)
{
    const json_t *member = json_object_get(json, key);
    struct value value = value_real(0);

    if (member && (!json_to_value(member, SCALAR_F64, &value) || value.real < 0))
        return error_set(err, ERR_INVALID, "\"%s\" is %s, but must be a number, 0 or more", key,
                         json_brief(member).text);
    *bound = value.real;
    return true;
}

static bool read_member(json_t *json, int depth, struct arena *arena, struct field *member,
                        struct error *err)
{
    static const char *const keys[] = {"type", "fields",      "count", "rtol",
                                       "atol", "description", NULL};

    if (!text_is_identifier(member->name))
        return error_set(err, ERR_INVALID, "a field's name must be a C identifier");
    json_t *full = json_is_string(json) ? json_pack("{sO}", "type", json) : json_incref(json);
    member->is_array = json_has(full, "count");
    const bool ok = json_check_keys(full, keys, err) &&
                    read_element(full, depth, arena, member, err) &&
                    (!member->is_array ||
                     json_get_integer(full, "count", 1, RECORD_MAX_BYTES, &member->count, err));
    json_decref(full);
    return ok;
}

static bool read_members(const json_t *json, int depth, struct arena *arena, struct field *record,
                         struct error *err)
{
    json_t *fields, *declaration;
    const char *name;
    size_t end = 0, used = 0;

    if (!json_get_object(json, "fields", RECORD_MAX_FIELDS, &fields, err))
        return false;
    if (json_object_size(fields) == 0)
        return error_set(err, ERR_INVALID, "\"fields\" is empty");
    if (depth == RECORD_MAX_DEPTH)
        return error_set(err, ERR_INVALID, "fields nest more than %d deep", RECORD_MAX_DEPTH);
    record->members = arena_new(arena, json_object_size(fields), sizeof *record->members);
    record->alignment = 1;
    record->is_plain = true;
    json_object_foreach(fields, name, declaration) {
        struct field *member = &record->members[record->member_count++];

        *member = (struct field){.name = arena_string(arena, name), .tolerance = record->tolerance};
        if (!read_member(declaration, depth + 1, arena, member, err)) {
            json_blame(fields, name, err);
            return error_prefix(err, "field \"%.60s\"", name);
        }
        member->offset = ROUND_UP(end, member->alignment);
        used += member->size_bytes * (size_t)member->count;
        end = member->offset + member->size_bytes * (size_t)member->count;
        record->alignment = GREATER(record->alignment, member->alignment);
        record->is_plain &= member->is_plain;
    }
    record->size_bytes = ROUND_UP(end, record->alignment);
    record->is_plain &= used == record->size_bytes;
    return record->size_bytes <= RECORD_MAX_BYTES ||
           error_set(err, ERR_INVALID, "the fields take %zu bytes; the limit is %s",
                     record->size_bytes, word_bytes(RECORD_MAX_BYTES).text);
}

/* `field` arrives holding the tolerance of the record around it. */
static bool read_element(const json_t *json, int depth, struct arena *arena, struct field *field,
                         struct error *err)
{
    const bool own_tolerance = json_has(json, "rtol") || json_has(json, "atol");
    int type;

    field->count = 1;
    field->tolerance.given |= own_tolerance;
    if (own_tolerance && (!read_bound(json, "rtol", &field->tolerance.relative, err) ||
                          !read_bound(json, "atol", &field->tolerance.absolute, err)))
        return false;
    if (json_has(json, "fields") == json_has(json, "type"))
        return error_set(err, ERR_INVALID, "it needs exactly one of \"type\" and \"fields\"");
    if (json_has(json, "fields"))
        return read_members(json, depth, arena, field, err);
    if (!json_get_choice(json, "type", scalar_names, &type, err))
        return false;
    field->type = type;
    field->size_bytes = field->alignment = scalar_size(field->type);
    field->tolerance.given &= own_tolerance || scalar_is_real(field->type);
    field->is_plain = !field->tolerance.given;
    return true;
}

bool record_read(const json_t *json, const char *name, struct arena *arena, struct field *element,
                 struct error *err)
{
    *element = (struct field){.name = name};
    return read_element(json, 0, arena, element, err);
}

const struct field *record_member(const struct field *record, const char *name)
{
    for (int i = 0; i < record->member_count; i++)
        if (text_equal(record->members[i].name, name))
            return &record->members[i];
    return NULL;
}

static json_t *member_to_json(const struct field *member, const unsigned char *bytes)
{
    if (!member->is_array)
        return record_to_json(member, bytes);
    json_t *list = json_array();
    for (int64_t i = 0; i < member->count; i++)
        json_array_append_new(list, record_to_json(member, bytes + i * member->size_bytes));
    return list;
}

json_t *record_to_json(const struct field *element, const unsigned char *bytes)
{
    if (!element->members)
        return json_from_value(scalar_load(element->type, bytes), element->type);
    json_t *object = json_object();
    for (int i = 0; i < element->member_count; i++) {
        const struct field *member = &element->members[i];

        json_object_set_new(object, member->name, member_to_json(member, bytes + member->offset));
    }
    return object;
}

static void visit_members(const struct field *record, struct text *path, size_t offset,
                          record_visitor *visit, void *context)
{
    const size_t kept = path->size;

    for (int i = 0; i < record->member_count; i++) {
        const struct field *member = &record->members[i];

        for (int64_t k = 0; k < member->count; k++) {
            const size_t at = offset + member->offset + k * member->size_bytes;

            path->size = kept;
            text_printf(path, "%s%s", kept ? "." : "", member->name);
            if (member->is_array)
                text_printf(path, "[%" PRId64 "]", k);
            if (member->members)
                visit_members(member, path, at, visit, context);
            else
                visit(context, path->bytes, member->type, at);
        }
    }
}

void record_each_scalar(const struct field *element, record_visitor *visit, void *context)
{
    struct text path = {0};

    if (element->members)
        visit_members(element, &path, 0, visit, context);
    else
        visit(context, element->name, element->type, 0);
    text_free(&path);
}
