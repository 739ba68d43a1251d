#include "common/npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC_BYTES (sizeof NPY_MAGIC - 1)
#define HEADER_ALIGNMENT 64

/* As "<f4". */
static struct word type_code(enum scalar type)
{
    return word_printf("%c%c%zu", scalar_size(type) == 1 ? '|' : '<', scalar_names[type][0],
                       scalar_size(type));
}

static struct word numpy_name(enum scalar type)
{
    if (type == SCALAR_BOOL)
        return word_printf("bool");
    return word_printf("%s%zu",
                       scalar_is_real(type)             ? "float"
                       : scalar_is_signed_integer(type) ? "int"
                                                        : "uint",
                       8 * scalar_size(type));
}

static bool check_type(const char *code, enum scalar wanted, struct error *err)
{
    if (code[0] && text_equal(code + 1, type_code(wanted).text + 1)) {
        if (code[0] == '<' || scalar_size(wanted) == 1)
            return true;
        return error_set(err, ERR_INVALID,
                         "it is not little-endian: convert it with astype(\"%s\")",
                         type_code(wanted).text);
    }
    struct word found = word_printf("\"%.40s\"", code);
    for (int type = 0; scalar_names[type]; type++)
        if (code[0] && text_equal(code + 1, type_code(type).text + 1))
            found = numpy_name(type);
    return error_set(err, ERR_INVALID,
                     "it holds %s, but must hold %s: convert it with astype(\"%s\")", found.text,
                     numpy_name(wanted).text, numpy_name(wanted).text);
}

/* The header is a Python literal, which differs from JSON only in spelling. */
static void respell(const char *at, const char *end, struct text *json)
{
    for (bool is_quoted = false; at < end; at++) {
        is_quoted ^= *at == '\'' || *at == '"';
        if (is_quoted || *at == '\'') {
            text_add(json, *at == '\'' ? "\"" : (*at & 0x80) ? "?" : at, 1);
        } else if (*at == ')' || *at == ']' || *at == '}') {
            json->size -= json->size && json->bytes[json->size - 1] == ',';
            text_add(json, *at == ')' ? "]" : at, 1);
        } else if (*at != ' ' && *at != 'L') {
            text_add(json, *at == '(' ? "[" : &(char){(char)tolower((unsigned char)*at)}, 1);
        }
    }
}

static bool parse_header(const char *start, int64_t file_bytes, struct npy_layout *layout,
                         json_t **header, struct error *err)
{
    struct text json = {0};

    if (file_bytes < NPY_PREAMBLE_BYTES)
        return error_set(err, ERR_INVALID, "its .npy header is cut short");
    const int version = (unsigned char)start[MAGIC_BYTES];
    const enum scalar length_type = version == 1 ? SCALAR_U16 : SCALAR_U32;
    const char *literal = start + MAGIC_BYTES + 2 + scalar_size(length_type);
    if (version < 1 || version > 3)
        return error_set(err, ERR_INVALID, "its .npy header has version %d, but lull reads 1 to 3",
                         version);
    layout->header_bytes =
        literal - start + (int64_t)scalar_load(length_type, start + MAGIC_BYTES + 2).integer;
    if (layout->header_bytes > LESSER(file_bytes, NPY_MAX_HEADER_BYTES))
        return error_set(err, ERR_INVALID, "its .npy header is cut short, or is over %s",
                         word_bytes(NPY_MAX_HEADER_BYTES).text);
    respell(literal, start + layout->header_bytes, &json);
    const bool ok = json_parse(text_string(&json), json.size, header, err);
    text_free(&json);
    return ok || error_set(err, ERR_INVALID, "its .npy header is damaged");
}

static bool read_shape(const json_t *list, struct npy_shape *shape, int64_t *product,
                       struct error *err)
{
    json_t *length;
    size_t i;

    *product = 1;
    shape->count = 0;
    if (!json_is_array(list))
        return error_set(err, ERR_INVALID, "its .npy header has no shape");
    if (json_array_size(list) > NPY_MAX_DIMENSIONS)
        return error_set(err, ERR_INVALID, "its shape has %zu dimensions; the limit is %d",
                         json_array_size(list), NPY_MAX_DIMENSIONS);
    json_array_foreach(list, i, length) {
        const int64_t number = json_is_integer(length) ? json_integer_value(length) : -1;

        if (number < 0 || number > FILE_MAX_BYTES / GREATER(*product, 1))
            return error_set(err, ERR_INVALID, "its shape is damaged, or holds more than %s",
                             word_bytes(FILE_MAX_BYTES).text);
        shape->lengths[shape->count++] = number;
        *product *= number;
    }
    return true;
}

static void add_move(struct npy_layout *layout, struct npy_move move)
{
    struct npy_move *last = layout->move_count ? &layout->moves[layout->move_count - 1] : NULL;

    if (last && last->from + last->size_bytes == move.from &&
        last->to + last->size_bytes == move.to) {
        last->size_bytes += move.size_bytes;
        return;
    }
    layout->moves = memory_grow(layout->moves, layout->move_count, sizeof move);
    layout->moves[layout->move_count++] = move;
}

static bool match_record(const json_t *list, const struct field *record, size_t offset,
                         struct npy_layout *layout, struct error *err);

/* `entry` is (name, type) or (name, type, shape). */
static bool match_member(const json_t *entry, const struct field *member, size_t offset,
                         struct npy_layout *layout, struct error *err)
{
    const json_t *type = json_array_get(entry, 1), *lengths = json_array_get(entry, 2);
    struct npy_shape shape;
    int64_t count = 1;

    if (lengths && !read_shape(lengths, &shape, &count, err))
        return false;
    if (count != member->count)
        return error_set(err, ERR_INVALID, "it has %s, but must have %" PRId64,
                         word_count(count, "value").text, member->count);
    for (size_t i = 0; member->members && i < (size_t)count; i++)
        if (!match_record(type, member, offset + i * member->size_bytes, layout, err))
            return false;
    if (member->members)
        return true;
    const size_t size_bytes = (size_t)count * member->size_bytes;
    add_move(layout, (struct npy_move){layout->element_bytes, offset, size_bytes});
    layout->element_bytes += size_bytes;
    return check_type(json_is_string(type) ? json_string_value(type) : "fields", member->type, err);
}

static bool skip_padding(const json_t *entry, struct npy_layout *layout, struct error *err)
{
    const char *code = json_string_value(json_array_get(entry, 1));
    const long size = code && text_starts_with(code, "|V") ? strtol(code + 2, NULL, 10) : 0;

    layout->element_bytes += (size_t)size;
    return (size > 0 && size <= RECORD_MAX_BYTES && layout->element_bytes <= MIB &&
            json_array_size(entry) == 2) ||
           error_set(err, ERR_INVALID, "its .npy header has a field with no name");
}

/* Fields go by their names, so neither their order nor their padding matters. */
static bool match_record(const json_t *list, const struct field *record, size_t offset,
                         struct npy_layout *layout, struct error *err)
{
    bool is_matched[RECORD_MAX_FIELDS] = {0};
    json_t *entry;
    size_t i;

    json_array_foreach(list, i, entry) {
        const char *name = json_string_value(json_array_get(entry, 0));
        const struct field *member = name ? record_member(record, name) : NULL;

        if (!name || !name[0]) {
            if (!skip_padding(entry, layout, err))
                return false;
            continue;
        }
        if (!member || is_matched[member - record->members])
            return error_set(err, ERR_INVALID, "it has a field \"%.60s\" that %s has not", name,
                             record->name);
        is_matched[member - record->members] = true;
        if (!match_member(entry, member, offset + member->offset, layout, err))
            return error_prefix(err, "field %s", name);
    }
    for (int k = 0; k < record->member_count; k++)
        if (!is_matched[k])
            return error_set(err, ERR_INVALID, "it has no field %s", record->members[k].name);
    return true;
}

static bool check_all_of_type(const char *code, const struct field *field, size_t *scalar_bytes,
                              struct error *err)
{
    for (int i = 0; i < field->member_count; i++)
        if (!check_all_of_type(code, &field->members[i], scalar_bytes, err))
            return error_prefix(err, "for the field %s", field->members[i].name);
    if (!field->members)
        *scalar_bytes = field->size_bytes;
    return field->members || check_type(code, field->type, err);
}

/* A plain array holds records whose fields all have its type, one in each row. */
static bool match_plain(const char *code, const struct field *element, struct npy_layout *layout,
                        struct error *err)
{
    struct npy_shape *shape = &layout->shape;
    size_t scalar_bytes = 1;

    if (!check_all_of_type(code, element, &scalar_bytes, err))
        return false;
    const int64_t columns = (int64_t)(element->size_bytes / scalar_bytes);
    layout->element_bytes = element->size_bytes;
    add_move(layout, (struct npy_move){0, 0, element->size_bytes});
    if (columns == 1)
        return true;
    layout->element_count /= columns;
    return (shape->count > 0 && shape->lengths[--shape->count] == columns) ||
           error_set(err, ERR_INVALID,
                     "its rows must have %" PRId64 " values each, one for each field", columns);
}

static bool check_order(const json_t *header, const struct npy_shape *shape, struct error *err)
{
    int long_sides = 0;

    for (int i = 0; i < shape->count; i++)
        long_sides += shape->lengths[i] > 1;
    return json_is_false(json_object_get(header, "fortran_order")) || long_sides < 2 ||
           error_set(err, ERR_INVALID,
                     "it is in Fortran's order, but must be in C's: convert it with "
                     "numpy.ascontiguousarray");
}

static bool match_elements(const json_t *type, const struct field *element,
                           struct npy_layout *layout, struct error *err)
{
    if (json_is_string(type))
        return match_plain(json_string_value(type), element, layout, err);
    return element->members ? match_record(type, element, 0, layout, err)
                            : check_type("fields", element->type, err);
}

bool npy_read_header(const char *start, int64_t file_bytes, const struct field *element,
                     struct npy_layout *layout, struct error *err)
{
    json_t *header = NULL;

    *layout = (struct npy_layout){0};
    const bool ok =
        parse_header(start, file_bytes, layout, &header, err) &&
        read_shape(json_object_get(header, "shape"), &layout->shape, &layout->element_count, err) &&
        check_order(header, &layout->shape, err) &&
        match_elements(json_object_get(header, "descr"), element, layout, err);
    json_decref(header);
    if (!ok)
        return false;
    const int64_t due_bytes =
        layout->header_bytes + layout->element_count * (int64_t)layout->element_bytes;
    return file_bytes == due_bytes ||
           error_set(err, ERR_INVALID,
                     "it has %" PRId64 " bytes, but its .npy header promises %" PRId64, file_bytes,
                     due_bytes);
}

static void add_padding(struct text *text, size_t size_bytes)
{
    if (size_bytes)
        text_printf(text, "('', '|V%zu'), ", size_bytes);
}

static void add_type(struct text *text, const struct field *field)
{
    size_t end = 0;

    if (!field->members) {
        text_printf(text, "'%s'", type_code(field->type).text);
        return;
    }
    text_add_string(text, "[");
    for (const struct field *member = field->members; member < field->members + field->member_count;
         member++) {
        add_padding(text, member->offset - end);
        text_printf(text, "('%s', ", member->name);
        add_type(text, member);
        if (member->is_array)
            text_printf(text, ", (%" PRId64 ",)", member->count);
        text_add_string(text, "), ");
        end = member->offset + member->size_bytes * (size_t)member->count;
    }
    add_padding(text, field->size_bytes - end);
    text_add_string(text, "]");
}

bool npy_shape_of_buffer(const struct buffer *buffer, const struct unit *unit, int64_t count,
                         struct npy_shape *shape, struct error *err)
{
    const struct expr_values values = {.slots = unit->params, .counts = unit->counts};
    int64_t known = 1, *open = buffer->dimension_count ? NULL : &shape->lengths[0];
    wide_int length;

    shape->count = GREATER(buffer->dimension_count, 1);
    for (int i = 0; i < buffer->dimension_count; i++) {
        if (buffer->run_dimensions >> i & 1) {
            open = &shape->lengths[i];
            continue;
        }
        if (!expr_evaluate_between(buffer->shape[i], &values, "the dimension", 0,
                                   FILE_MAX_BYTES / GREATER(known, 1), &length, err))
            return false;
        known *= shape->lengths[i] = (int64_t)length;
    }
    if (open)
        known *= *open = known ? count / known : 0;
    return known == count || error_set(err, ERR_INVALID, "%s has %s, which do not fit its shape",
                                       buffer->name, word_count(count, "element").text);
}

void npy_add_shape(struct text *text, const struct npy_shape *shape)
{
    text_add_string(text, "(");
    for (int i = 0; i < shape->count; i++)
        text_printf(text, "%s%" PRId64, i ? ", " : "", shape->lengths[i]);
    text_add_string(text, shape->count == 1 ? ",)" : ")");
}

void npy_add_header(struct text *header, const struct field *element, const struct npy_shape *shape)
{
    struct text literal = {0};
    unsigned char length[4];

    text_add_string(&literal, "{'descr': ");
    add_type(&literal, element);
    text_add_string(&literal, ", 'fortran_order': False, 'shape': ");
    npy_add_shape(&literal, shape);
    text_add_string(&literal, ", }");
    const bool is_short = literal.size + HEADER_ALIGNMENT <= UINT16_MAX;
    const enum scalar length_type = is_short ? SCALAR_U16 : SCALAR_U32;
    while ((MAGIC_BYTES + 2 + scalar_size(length_type) + literal.size + 1) % HEADER_ALIGNMENT)
        text_add_string(&literal, " ");
    text_add_string(&literal, "\n");
    scalar_store(length_type, value_integer(literal.size), length);
    text_add(header, is_short ? NPY_MAGIC "\1" : NPY_MAGIC "\2", MAGIC_BYTES + 2);
    text_add(header, length, scalar_size(length_type));
    text_add(header, literal.bytes, literal.size);
    text_free(&literal);
}
