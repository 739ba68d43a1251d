#include "workunits/app_file.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/app.h"
#include "common/quantity.h"

/* Under these, the keys are the app's own names, which are kept as they are. */
static const char *const name_keys[] = {"params", "buffers", "fields", "struct",
                                        "inputs", "outputs", NULL};
static const char *const keyword_keys[] = {"type", "role", "at_cap", "device", NULL};
static const char *const typed_keys[] = {"min", "max", "default", NULL};
static const char *const real_keys[] = {"rtol", "atol", "value", NULL};
static const char *const whole_keys[] = {"format",
                                         "min_arch",
                                         "count",
                                         "max_count",
                                         "offset",
                                         "to_offset",
                                         "repeat",
                                         "split",
                                         "multiple",
                                         "max",
                                         "grid",
                                         "block",
                                         "shared",
                                         "gpu_bytes",
                                         "memory_megabytes",
                                         "scratch_megabytes",
                                         "max_seconds",
                                         NULL};

static bool tidy(struct loose_json *file, json_t *json, const char *under, struct error *err);

/* "Max Count" becomes max_count. The caller frees it. */
static char *as_keyword(const char *typed)
{
    char *word = string_copy(typed + strspn(typed, " "));

    for (size_t size = strlen(word); size && word[size - 1] == ' '; size--)
        word[size - 1] = '\0';
    for (char *at = word; *at; at++)
        *at = (char)(strchr(" -", *at) ? '_' : tolower((unsigned char)*at));
    return word;
}

/* The members keep their order. */
static bool tidy_keys(json_t *object, struct error *err)
{
    json_t *typed = json_copy(object), *member;
    const char *key;
    bool ok = true;

    json_object_clear(object);
    json_object_foreach(typed, key, member) {
        char *word = as_keyword(key);

        if (ok && json_has(object, word)) {
            error_record(err, ERR_INVALID, "\"%.60s\" is given twice", word);
            ok = error_blame(err, member);
        }
        json_object_set(object, word, member);
        free(word);
    }
    json_decref(typed);
    return ok;
}

static void tidy_keyword(json_t *string)
{
    char *word = as_keyword(json_string_value(string));

    json_string_set(string, word);
    free(word);
}

/* The type of number that a key takes, or -1. */
static int type_of(const json_t *object, const char *key)
{
    if (json_has(object, "type") && names_find(typed_keys, key) >= 0)
        return names_find(scalar_names, json_string_at(object, "type"));
    if (names_find(whole_keys, key) >= 0)
        return SCALAR_U64;
    return names_find(real_keys, key) >= 0 ? SCALAR_F64 : -1;
}

/* What is no such number is left for app_read, which may take it for an expression. */
static bool tidy_number(struct loose_json *file, json_t *object, const char *key, struct error *err)
{
    const json_t *member = json_object_get(object, key);
    const char *typed = json_string_value(member);
    const int type = type_of(object, key);
    struct number number;

    if (type < 0 || !strpbrk(typed, ",_ '"))
        return true;
    quantity_read_number(typed, type, &number);
    if (number.verdict == NUMBER_AMBIGUOUS) {
        error_record(err, ERR_INVALID, "\"%s\" is %s", key, typed);
        number_explain(typed, number.verdict, err);
        return error_blame(err, member);
    }
    if (number.verdict != NUMBER_GOOD)
        return true;
    /* A whole "value" may be for an integer, which an f64 would round. */
    struct value whole;
    const bool is_whole =
        !strchr(number.plain, '.') && value_parse(number.plain, SCALAR_U64, &whole);
    json_t *fresh =
        is_whole ? json_from_value(whole, SCALAR_U64) : json_from_value(number.value, type);
    loose_json_note_change(file, member, fresh);
    json_object_set_new(object, key, fresh);
    return true;
}

static bool tidy_members(struct loose_json *file, json_t *object, struct error *err)
{
    const char *key;
    json_t *member;

    if (!tidy_keys(object, err))
        return false;
    for (const char *const *name = keyword_keys; *name; name++)
        if (json_is_string(json_object_get(object, *name)))
            tidy_keyword(json_object_get(object, *name));
    json_object_foreach(object, key, member)
        if (json_is_string(member) ? !tidy_number(file, object, key, err)
                                   : !tidy(file, member, key, err))
            return false;
    return true;
}

/* `under` is the key that holds `json`, or "". */
static bool tidy(struct loose_json *file, json_t *json, const char *under, struct error *err)
{
    const char *name;
    json_t *inner;
    size_t i;

    if (json_is_object(json) && names_find(name_keys, under) < 0)
        return tidy_members(file, json, err);
    json_array_foreach(json, i, inner)
        if (!tidy(file, inner, "", err))
            return false;
    json_object_foreach(json, name, inner) {
        /* A field may be given by its type alone. */
        if (json_is_string(inner) && text_equal(under, "fields"))
            tidy_keyword(inner);
        if (!tidy(file, inner, "", err))
            return false;
    }
    return true;
}

bool app_file_read(const char *path, struct loose_json *file, struct error *err)
{
    return loose_json_read(path, APP_MAX_BYTES, file, err) &&
           (tidy(file, file->root, "", err) || loose_json_locate(file, err));
}
