#include "workunits/source_types.h"

#include <stdlib.h>
#include <string.h>

#include "common/record.h"

/* Of a struct's fields, with those of the structs in it. */
#define MAX_FIELDS 512

static const char *const qualifiers[] = {
    "const",        "constexpr",  "volatile",          "static",  "extern",       "inline",
    "mutable",      "register",   "typename",          "typedef", "__restrict__", "__restrict",
    "__constant__", "__device__", "__grid_constant__", NULL};
static const char *const attributes[] = {"__align__", "alignas", "__attribute__", NULL};
static const char *const number_words[] = {"unsigned", "signed", "char",   "short", "int",
                                           "long",     "float",  "double", "bool",  NULL};
static const char *const tags[] = {"struct", "class", "union", "enum", NULL};

static const struct alias {
    const char *name, *type;
} aliases[] = {
    {"char", "i8"},      {"uchar", "u8"},      {"short", "i16"},     {"ushort", "u16"},
    {"int", "i32"},      {"uint", "u32"},      {"long", "i64"},      {"ulong", "u64"},
    {"longlong", "i64"}, {"ulonglong", "u64"}, {"float", "f32"},     {"double", "f64"},
    {"int8_t", "i8"},    {"uint8_t", "u8"},    {"int16_t", "i16"},   {"uint16_t", "u16"},
    {"int32_t", "i32"},  {"uint32_t", "u32"},  {"int64_t", "i64"},   {"uint64_t", "u64"},
    {"size_t", "u64"},   {"ssize_t", "i64"},   {"ptrdiff_t", "i64"}, {"void", "u8"},
};

static const struct alias vector_aliases[] = {
    {"dim3", "uint3"},          {"cuComplex", "float2"},        {"cuFloatComplex", "float2"},
    {"cufftComplex", "float2"}, {"cuDoubleComplex", "double2"}, {"cufftDoubleComplex", "double2"},
};

static bool is_among(const struct source_types *types, int place, const char *const *words)
{
    return names_find(words, tokens_at(types->tokens, place)) >= 0;
}

/* A vector may be aligned further than its numbers, and a struct around it is then odd. */
static json_t *vector_of(const char *type, int length)
{
    json_t *fields = json_object();

    for (int i = 0; i < length; i++)
        json_object_set_new(fields, (char[]){"xyzw"[i], '\0'}, json_pack("{ss}", "type", type));
    return json_pack("{so si si}", "fields", fields, "size", length, "aligned", length % 2 == 0);
}

static json_t *type_called(const struct source_types *types, const char *name)
{
    if (json_has(types->named, name))
        return json_copy(json_object_get(types->named, name));
    for (size_t i = 0; i < COUNT_OF(vector_aliases); i++)
        name = text_equal(name, vector_aliases[i].name) ? vector_aliases[i].type : name;
    for (const struct alias *alias = aliases; alias < aliases + COUNT_OF(aliases); alias++) {
        const char *rest = text_starts_with(name, alias->name) ? name + strlen(alias->name) : "-";

        if (!rest[0])
            return json_pack("{ss}", "type", alias->type);
        if (rest[0] >= '1' && rest[0] <= '4' && !rest[1])
            return vector_of(alias->type, rest[0] - '0');
    }
    return json_object();
}

/* `words` has a bit for each of number_words. */
static json_t *number_type(unsigned words)
{
    enum {
        UNSIGNED,
        SIGNED,
        CHAR,
        SHORT,
        INT,
        LONG,
        FLOAT,
        DOUBLE,
        BOOL
    };
    const int bits = words >> CHAR & 1 ? 8 : words >> SHORT & 1 ? 16 : words >> LONG & 1 ? 64 : 32;

    return json_pack("{ss}", "type",
                     words >> BOOL & 1     ? "bool"
                     : words >> DOUBLE & 1 ? "f64"
                     : words >> FLOAT & 1
                         ? "f32"
                         : word_printf("%c%d", words >> UNSIGNED & 1 ? 'u' : 'i', bits).text);
}

static int after_attributes(const struct source_types *types, int at)
{
    while (is_among(types, at, attributes))
        at = tokens_after(types->tokens, at + 1);
    return at;
}

/* Returns the place after the member, which may be a function with a body. */
static int read_member(struct source_types *types, int first, int end, json_t *fields)
{
    static const char *const not_data[] = {"static", "typedef",  "using",
                                           "friend", "template", NULL};
    const struct tokens *tokens = types->tokens;
    bool is_function = false, has_value = false;
    int at = first;

    if (tokens_is(tokens, first + 1, ":") && !is_among(types, first, tags))
        return first + 2;
    for (; at < end && !tokens_is(tokens, at, ";"); at = tokens_after(tokens, at)) {
        has_value |= tokens_is(tokens, at, "=");
        is_function |=
            tokens_is(tokens, at, "operator") ||
            (!has_value && tokens_is(tokens, at, "(") && !is_among(types, at - 1, attributes));
        if (is_function && tokens_is(tokens, at, "{"))
            return tokens_after(tokens, at);
    }
    if (!is_function && !is_among(types, first, not_data))
        source_types_declare(types, first, at, NULL, fields);
    return at + 1;
}

static json_t *read_struct(struct source_types *types, int first, int end, bool is_odd)
{
    json_t *fields = json_object(), *field;
    int64_t size = 0, depth = 0;
    const char *name;

    types->depth++;
    while (first < end && types->depth <= RECORD_MAX_DEPTH)
        first = read_member(types, first, end, fields);
    types->depth--;
    bool is_known = first >= end;
    json_object_foreach(fields, name, field) {
        const bool is_pointer = json_has(field, "pointer");

        is_known &= (is_pointer || json_has(field, "type") || json_has(field, "fields")) &&
                    (!json_has(field, "count") || json_integer_at(field, "count"));
        is_odd |= is_pointer || json_has(field, "odd") || json_integer_at(field, "aligned");
        size += 1 + json_integer_at(field, "size");
        depth = GREATER(depth, 1 + json_integer_at(field, "depth"));
    }
    if (!is_known || size > MAX_FIELDS || depth >= RECORD_MAX_DEPTH) {
        json_decref(fields);
        return json_object();
    }
    is_odd |= !size || json_object_size(fields) > RECORD_MAX_FIELDS;
    return json_pack("{so sI sI so*}", "fields", fields, "size", (json_int_t)size, "depth",
                     (json_int_t)depth, "odd", is_odd ? json_true() : NULL);
}

static json_t *read_base(struct source_types *types, int *at, int end);

static json_t *read_enum_base(struct source_types *types, int first, int end)
{
    types->depth++;
    json_t *type = first < end && types->depth <= RECORD_MAX_DEPTH
                       ? read_base(types, &first, end)
                       : json_pack("{ss}", "type", "i32");
    types->depth--;
    return type;
}

/* From one of `tags` on. */
static json_t *read_tagged(struct source_types *types, int *at, int end)
{
    const struct tokens *tokens = types->tokens;
    const char *tag = tokens_at(tokens, (*at)++);

    *at += is_among(types, *at, tags);
    const bool has_attributes = is_among(types, *at, attributes);
    *at = after_attributes(types, *at);
    const char *name = text_is_identifier(tokens_at(tokens, *at)) ? tokens_at(tokens, (*at)++) : "";
    const bool has_base = tokens_is(tokens, *at, ":");
    const int base = *at + has_base, body = has_base ? tokens_find(tokens, *at, end, "{") : *at;
    if (!tokens_is(tokens, body, "{"))
        return type_called(types, name);
    *at = tokens_after(tokens, body);
    json_t *type = text_equal(tag, "enum") ? read_enum_base(types, base, body)
                   : has_base || text_equal(tag, "union")
                       ? json_object()
                       : read_struct(types, body + 1, *at - 1,
                                     has_attributes || is_among(types, *at, attributes));
    *at = after_attributes(types, *at);
    json_object_set_new(types->named, name, json_copy(type));
    return type;
}

static json_t *read_named(const struct source_types *types, int *at)
{
    const struct tokens *tokens = types->tokens;

    *at += tokens_is(tokens, *at, "::");
    while (tokens_is(tokens, *at + 1, "::"))
        *at += 2;
    if (!tokens_is(tokens, ++*at, "<"))
        return type_called(types, tokens_at(tokens, *at - 1));
    *at = tokens_after_angles(tokens, *at);
    return json_object();
}

static json_t *read_base(struct source_types *types, int *at, int end)
{
    bool is_const = false, is_aligned = false;
    json_t *type = NULL;
    unsigned words = 0;

    while (*at < end) {
        const char *token = tokens_at(types->tokens, *at);
        const int word = names_find(number_words, token);

        is_const |= text_starts_with(token, "const") && is_among(types, *at, qualifiers);
        is_aligned |= is_among(types, *at, attributes);
        words |= word >= 0 ? 1U << word : 0;
        if (word >= 0 || is_among(types, *at, qualifiers))
            ++*at;
        else if (is_among(types, *at, attributes))
            *at = after_attributes(types, *at);
        else if (type || words || !(text_is_identifier(token) || text_equal(token, "::")))
            break;
        else
            type = is_among(types, *at, tags) ? read_tagged(types, at, end) : read_named(types, at);
    }
    type = type ? type : words ? number_type(words) : json_object();
    if (is_const && !json_has(type, "pointer"))
        json_object_set_new(type, "const", json_true());
    if (is_aligned)
        json_object_set_new(type, "aligned", json_integer(1));
    return type;
}

static void forget(json_t *type)
{
    json_object_del(type, "type");
    json_object_del(type, "fields");
}

static void add_dimension(const struct source_types *types, int bracket, json_t *type)
{
    const bool is_plain = tokens_is(types->tokens, bracket + 2, "]") && !json_has(type, "count");
    const long count = is_plain ? strtol(tokens_at(types->tokens, bracket + 1), NULL, 0) : 0;

    json_object_set_new(type, "count", json_integer(count <= RECORD_MAX_BYTES ? count : 0));
}

/* Returns its name, or NULL. */
static const char *read_declarator(const struct source_types *types, int at, int end, json_t *type)
{
    const char *name = NULL;

    for (; at < end && !tokens_is(types->tokens, at, "="); at = tokens_after(types->tokens, at)) {
        const char *token = tokens_at(types->tokens, at);

        if (strchr("&(:", token[0]) || (token[0] == '*' && json_has(type, "pointer")))
            forget(type);
        if (token[0] == '*' || (token[0] == '(' && tokens_is(types->tokens, at + 1, "*")))
            json_object_set_new(type, "pointer", json_true());
        else if (token[0] == '[')
            add_dimension(types, at, type);
        else if (!name && text_is_identifier(token) && !is_among(types, at, qualifiers))
            name = token;
    }
    return name;
}

void source_types_declare(struct source_types *types, int first, int end, const char *unnamed,
                          json_t *declared)
{
    json_t *base = read_base(types, &first, end);

    do {
        const int comma = tokens_find(types->tokens, first, end, ",");
        json_t *type = json_copy(base);
        const char *name = read_declarator(types, first, comma, type);

        if (name || unnamed)
            json_object_set(declared, name ? name : unnamed, type);
        json_decref(type);
        first = comma + 1;
    } while (first < end);
    json_decref(base);
}

int64_t source_type_parts(const json_t *type)
{
    json_t *fields = json_has(type, "pointer") ? NULL : json_object_get(type, "fields"), *field;
    int64_t parts = !fields;
    const char *name;

    json_object_foreach(fields, name, field)
        parts += source_type_parts(field);
    return LESSER(parts * GREATER(json_integer_at(type, "count"), 1), INT32_MAX);
}
