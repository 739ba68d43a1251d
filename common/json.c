#include "common/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/file.h"
#include "common/spelling.h"

#define MAX_LONG_INTEGERS 256

static bool check_parsed(json_t **object, const json_error_t *problem, struct error *err)
{
    if (json_is_object(*object))
        return true;
    if (*object) {
        json_decref(*object);
        *object = NULL;
        return error_set(err, ERR_INVALID, "it must be a JSON object, in braces");
    }
    error_record(err, ERR_INVALID, "not valid JSON at line %d, column %d: %s", problem->line,
                 problem->column, problem->text);
    if (json_error_code(problem) == json_error_numeric_overflow)
        error_append(err, " (write it as a string)");
    else if (strstr(problem->text, "near '/'") || strstr(problem->text, "near '#'"))
        error_append(err, " (JSON has no comments)");
    else if (strstr(problem->text, "expected near '}'") || strstr(problem->text, "token near ']'"))
        error_append(err, " (is there a comma too many before it?)");
    return false;
}

bool json_parse(const char *bytes, size_t size, json_t **object, struct error *err)
{
    json_error_t problem;

    /* Jansson overlooks a NUL after a number, and callers go on to use the text as a string. */
    *object = NULL;
    if (size && memchr(bytes, 0, size))
        return error_set(err, ERR_INVALID, "not valid JSON: it holds a NUL byte");
    *object = json_loadb(size ? bytes : "", size, JSON_REJECT_DUPLICATES, &problem);
    return check_parsed(object, &problem, err);
}

bool json_parse_into(struct arena *arena, const char *bytes, size_t size, json_t **object,
                     struct error *err)
{
    struct arena *before = arena_use_for_json(arena);
    const bool ok = json_parse(bytes, size, object, err);

    arena_use_for_json(before);
    return ok;
}

/* Jansson stops at integers past 2^63, which people write for a u64: make that one a string. */
static bool quote_long_integer(struct text *content, const json_error_t *problem)
{
    const size_t end = (size_t)problem->position;
    struct text quoted = {0};
    size_t start = end;

    if (json_error_code(problem) != json_error_numeric_overflow ||
        !strstr(problem->text, "integer"))
        return false;
    /* Quotes must not turn it into a key, or join it to a number before it. */
    if (content->bytes[end + strspn(content->bytes + end, " \t\r\n")] == ':')
        return false;
    while (start > 0 && strchr("0123456789", content->bytes[start - 1]))
        start--;
    start -= start > 0 && content->bytes[start - 1] == '-';
    text_printf(&quoted, "%.*s\"%.*s\"%s", (int)start, content->bytes, (int)(end - start),
                content->bytes + start, content->bytes + end);
    text_free(content);
    *content = quoted;
    return true;
}

bool json_read_file(const char *path, int64_t limit_bytes, json_t **object, struct error *err)
{
    struct text content = {0};
    json_error_t problem;
    int quoted = 0;
    bool ok = file_read_text(path, limit_bytes, &content, err);

    *object = NULL;
    if (ok) {
        do
            *object = json_loadb(content.bytes, content.size, JSON_REJECT_DUPLICATES, &problem);
        while (!*object && quoted++ < MAX_LONG_INTEGERS && quote_long_integer(&content, &problem));
        ok = check_parsed(object, &problem, err) || error_prefix(err, "%s", path);
    }
    text_free(&content);
    return ok;
}

bool json_blame(const json_t *object, const char *key, struct error *err)
{
    const json_t *member = json_object_get(object, key);

    /* Jansson has one true, one false and one null for every place, so their entries stand for
     * them. */
    if (json_is_boolean(member) || json_is_null(member))
        return error_blame(err, json_object_iter_at((json_t *)object, key));
    return error_blame(err, member ? member : object);
}

bool json_check_keys(const json_t *json, const char *const *allowed, struct error *err)
{
    const char *key;
    json_t *member;

    if (!json_is_object(json))
        return error_set(err, ERR_INVALID, "%s must be an object, in braces",
                         json_brief(json).text);
    json_object_foreach((json_t *)json, key, member) {
        if (names_find(allowed, key) < 0) {
            error_record(err, ERR_INVALID, "unknown key \"%.60s\"; the keys allowed here are", key);
            guess_append_list(allowed, key, err);
            return json_blame(json, key, err);
        }
    }
    return true;
}

bool json_check_format(const json_t *object, int64_t newest, struct error *err)
{
    int64_t format = json_integer_at(object, "format");

    if (format > newest)
        return error_set(err, ERR_INVALID,
                         "\"format\" is %" PRId64 ", but lull " LULL_VERSION
                         " reads formats up to %" PRId64 ": upgrade lull",
                         format, newest);
    return json_get_integer(object, "format", 1, newest, &format, err);
}

bool json_has(const json_t *object, const char *key)
{
    return json_object_get(object, key) != NULL;
}

static bool wrong_member(const json_t *object, const char *key, const char *wanted,
                         struct error *err)
{
    const json_t *member = json_object_get(object, key);

    error_record(err, ERR_INVALID, "\"%s\" is %s, but must be %s", key,
                 member ? json_brief(member).text : "missing", wanted);
    return json_blame(object, key, err);
}

bool json_get_string(const json_t *object, const char *key, const char **string, struct error *err)
{
    *string = json_string_value(json_object_get(object, key));
    if (*string)
        return true;
    *string = "";
    return wrong_member(object, key, "a string", err);
}

bool json_get_text(const json_t *object, const char *key, char *text, size_t size,
                   struct error *err)
{
    const char *string;

    if (!json_get_string(object, key, &string, err))
        return false;
    text_copy_printable(text, size, string);
    return true;
}

bool json_get_whole_text(const json_t *json, const char *key, int64_t most_bytes, struct text *text,
                         struct error *err)
{
    const char *string;

    if (!json_get_string(json, key, &string, err))
        return false;
    text_add_string(text, string);
    return (int64_t)text->size <= most_bytes ||
           error_set(err, ERR_TOO_LARGE, "\"%s\" is larger than the limit of %s", key,
                     word_bytes(most_bytes).text);
}

bool json_get_integer(const json_t *object, const char *key, int64_t least, int64_t greatest,
                      int64_t *integer, struct error *err)
{
    struct value value;

    if (json_to_value(json_object_get(object, key), SCALAR_I64, &value) && value.integer >= least &&
        value.integer <= greatest) {
        *integer = (int64_t)value.integer;
        return true;
    }
    const struct word wanted =
        least == greatest
            ? word_printf("%" PRId64, least)
            : word_printf("a whole number from %" PRId64 " to %" PRId64, least, greatest);
    return wrong_member(object, key, wanted.text, err);
}

bool json_get_int(const json_t *object, const char *key, int least, int greatest, int *integer,
                  struct error *err)
{
    int64_t wide;

    if (!json_get_integer(object, key, least, greatest, &wide, err))
        return false;
    *integer = (int)wide;
    return true;
}

bool json_get_bool(const json_t *object, const char *key, bool *flag, struct error *err)
{
    const json_t *member = json_object_get(object, key);

    *flag = json_is_true(member);
    return json_is_boolean(member) || wrong_member(object, key, "true or false", err);
}

bool json_get_choice(const json_t *object, const char *key, const char *const *names, int *choice,
                     struct error *err)
{
    *choice = names_find(names, json_string_at(object, key));
    if (*choice >= 0)
        return true;
    wrong_member(object, key, "one of", err);
    return guess_append_list(names, json_string_at(object, key), err);
}

bool json_get_hash(const json_t *object, const char *key, struct hash *hash, struct error *err)
{
    return hash_parse(json_string_at(object, key), hash) ||
           wrong_member(object, key, "a SHA-256, in 64 hexadecimal digits", err);
}

static bool check_size(const char *key, size_t size, size_t most, struct error *err)
{
    return size <= most ||
           error_set(err, ERR_INVALID, "\"%s\" has %zu entries; the limit is %zu", key, size, most);
}

bool json_get_array(const json_t *object, const char *key, size_t most, json_t **array,
                    struct error *err)
{
    *array = json_object_get(object, key);
    if (!json_is_array(*array))
        return wrong_member(object, key, "a list, in square brackets", err);
    return check_size(key, json_array_size(*array), most, err);
}

bool json_get_object(const json_t *object, const char *key, size_t most, json_t **member,
                     struct error *err)
{
    *member = json_object_get(object, key);
    if (!json_is_object(*member))
        return wrong_member(object, key, "an object, in braces", err);
    return check_size(key, json_object_size(*member), most, err);
}

const char *json_string_at(const json_t *object, const char *key)
{
    const char *string = json_string_value(json_object_get(object, key));

    return string ? string : "";
}

int64_t json_integer_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

json_t *json_printable(const char *text)
{
    char *copy = string_copy(text);

    text_make_printable(copy);
    json_t *string = json_string(copy);
    free(copy);
    return string;
}

json_t *json_from_hash(const struct hash *hash)
{
    return json_string(hash_format(hash).text);
}

json_t *json_from_file_ref(const struct file_ref *ref)
{
    return json_pack("{sI so}", "size", (json_int_t)ref->size_bytes, "sha256",
                     json_from_hash(&ref->sha256));
}

bool json_to_file_ref(const json_t *json, struct file_ref *ref, struct error *err)
{
    return json_get_integer(json, "size", 0, FILE_MAX_BYTES, &ref->size_bytes, err) &&
           json_get_hash(json, "sha256", &ref->sha256, err);
}

json_t *json_from_value(struct value value, enum scalar type)
{
    if (type == SCALAR_BOOL)
        return json_boolean(value_is_true(value));
    if (!value.is_real && value.integer >= -EXACT_IN_DOUBLE && value.integer <= EXACT_IN_DOUBLE)
        return json_integer((json_int_t)value.integer);
    if (!value.is_real || !isfinite(value.real))
        return json_string(value_show(value).text);
    if (type != SCALAR_F32)
        return json_real(value.real);
    /* Through its shortest text, so that the f32 nearest 0.1 prints as 0.1. */
    const double shortest = strtod(value_format(value, type).text, NULL);
    return json_real((float)shortest == value.real ? shortest : value.real);
}

bool json_to_value(const json_t *json, enum scalar type, struct value *value)
{
    if (json_is_string(json))
        return value_parse(json_string_value(json), type, value);
    if (json_is_integer(json))
        return value_convert(value_integer(json_integer_value(json)), type, value);
    if (json_is_boolean(json))
        return type == SCALAR_BOOL && value_convert(value_integer(json_is_true(json)), type, value);
    return json_is_real(json) && value_convert(value_real(json_real_value(json)), type, value);
}
