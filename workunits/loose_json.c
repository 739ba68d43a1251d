#include "workunits/loose_json.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

struct token {
    size_t offset, strict_offset;
    bool has_place; /* it begins a list's item, a member, or the whole */
};

struct tidier {
    const char *start, *at;
    struct text strict;
    struct token *tokens;
    int token_count;
};

static const char *const curly_quotes[] = {"“", "”", "„", NULL};
/* After the usual ones come those that are copied from a web page. */
static const char *const spaces[] = {" ",      "\t",     "\r",     "\n", "\u00a0",
                                     "\u200b", "\u202f", "\ufeff", NULL};
/* The last is the fence around a block of code. */
static const char *const comment_marks[] = {"//", "#", "```", NULL};

static bool take_any(struct tidier *tidier, const char *const *words)
{
    for (; *words; words++) {
        if (text_starts_with(tidier->at, *words)) {
            tidier->at += strlen(*words);
            return true;
        }
    }
    return false;
}

static bool skip_blanks(struct tidier *tidier, struct error *err)
{
    for (;;) {
        if (take_any(tidier, comment_marks)) {
            tidier->at += strcspn(tidier->at, "\r\n");
        } else if (text_starts_with(tidier->at, "/*")) {
            const char *end = strstr(tidier->at + 2, "*/");

            if (!end)
                return error_set(err, ERR_INVALID, "this comment has no */ to end it");
            tidier->at = end + 2;
        } else if (!take_any(tidier, spaces)) {
            return true;
        }
    }
}

/* The first byte of the token so far back from the latest, or NUL. */
static char earlier(const struct tidier *tidier, int back)
{
    const int place = tidier->token_count - 1 - back;

    return place < 0 ? '\0' : tidier->strict.bytes[tidier->tokens[place].strict_offset];
}

/* Within straight quotes, curly ones are text. */
static bool copy_string(struct tidier *tidier, bool is_curly, struct error *err)
{
    text_add_string(&tidier->strict, "\"");
    while (!(is_curly && take_any(tidier, curly_quotes))) {
        const size_t size = tidier->at[0] == '\\' && tidier->at[1] ? 2 : 1;

        if (strchr("\r\n", *tidier->at))
            return error_set(err, ERR_INVALID, "this string has no \" to end it on its line");
        tidier->at += size;
        if (size == 1 && tidier->at[-1] == '"')
            break;
        text_add(&tidier->strict, tidier->at - size, size);
    }
    text_add_string(&tidier->strict, "\"");
    return true;
}

/* Jansson refuses an integer past 2^63, and reads 1e18 and 1.00000000000000001 as doubles. */
static bool needs_quotes(const char *number)
{
    const double real = strtod(number, NULL);
    struct value unused;
    const bool is_whole = value_parse(number, SCALAR_I64, &unused);

    if (strpbrk(number, ",_"))
        return true;
    if (!strpbrk(number, ".eE"))
        return !is_whole;
    return real == floor(real) && fabs(real) <= (double)UINT64_MAX &&
           (!is_whole || fabs(real) >= (double)EXACT_IN_DOUBLE);
}

/* After a member's value, a comma before a digit can only be part of the number. */
static bool copy_number(struct tidier *tidier, bool is_member, struct error *err)
{
    const char *first = tidier->at;
    struct text number = {0};

    do
        tidier->at += 1 + strspn(tidier->at + 1, DIGITS "._eE+-");
    while (is_member && *tidier->at == ',' && isdigit((unsigned char)tidier->at[1]));
    if (first[0] == '0' && isdigit((unsigned char)first[1]))
        return error_set(err, ERR_INVALID, "a number cannot begin with 0%s",
                         is_member ? "" : ": in a list, write 1,000 as 1000");
    text_add(&number, first, (size_t)(tidier->at - first));
    text_printf(&tidier->strict, needs_quotes(number.bytes) ? "\"%s\"" : "%s", number.bytes);
    text_free(&number);
    return true;
}

static bool copy_token(struct tidier *tidier, struct error *err)
{
    const char first = *tidier->at, before = earlier(tidier, 0);

    if (strchr("]}", first) && before == ',' && !strchr("[{,", earlier(tidier, 1)))
        tidier->strict.bytes[tidier->tokens[tidier->token_count - 1].strict_offset] = ' ';
    text_add_string(&tidier->strict, " ");
    tidier->tokens = memory_grow(tidier->tokens, tidier->token_count, sizeof *tidier->tokens);
    tidier->tokens[tidier->token_count++] =
        (struct token){(size_t)(tidier->at - tidier->start), tidier->strict.size,
                       before != ':' && !strchr(",:]}", first)};
    if (take_any(tidier, (const char *const[]){"\"", NULL}) || take_any(tidier, curly_quotes))
        return copy_string(tidier, first != '"', err);
    if (isdigit((unsigned char)tidier->at[first == '-']))
        return copy_number(tidier, before == ':', err);
    if (first == '\'' || text_starts_with(tidier->at, "‘"))
        return error_set(err, ERR_INVALID, "a string takes double quotes");
    const char *start = tidier->at++;
    while (!strchr("[]{},:", first) &&
           (isalpha((unsigned char)*tidier->at) || (*tidier->at & 0xc0) == 0x80))
        tidier->at++;
    text_add(&tidier->strict, start, (size_t)(tidier->at - start));
    return true;
}

static bool fail_at(const struct loose_json *file, size_t offset, struct error *err)
{
    return error_prefix(err, "%s %s", file->path.text,
                        text_place(file->text.bytes, file->text.bytes + offset).text);
}

static bool tidy(const struct loose_json *file, struct tidier *tidier, struct error *err)
{
    while (skip_blanks(tidier, err)) {
        const size_t offset = (size_t)(tidier->at - tidier->start);

        if (!*tidier->at)
            return tidier->token_count > 0 ||
                   error_set(err, ERR_INVALID, "%s is empty", file->path.text);
        if (!copy_token(tidier, err))
            return fail_at(file, offset, err);
    }
    return fail_at(file, (size_t)(tidier->at - tidier->start), err);
}

static bool parse(struct loose_json *file, const struct tidier *tidier, struct error *err)
{
    const struct token *token = tidier->tokens + tidier->token_count - 1;
    json_error_t problem;

    file->root =
        json_loadb(tidier->strict.bytes, tidier->strict.size, JSON_REJECT_DUPLICATES, &problem);
    if (json_is_object(file->root))
        return true;
    while (token > tidier->tokens &&
           (file->root || token->strict_offset >= (size_t)problem.position))
        token--;
    if (file->root)
        error_record(err, ERR_INVALID, "it must be a JSON object, in braces");
    else if (json_error_code(&problem) == json_error_null_character)
        error_record(err, ERR_INVALID, "a string cannot hold \\u0000");
    else
        error_record(err, ERR_INVALID, "not valid JSON: %s%s", problem.text,
                     text_starts_with(problem.text, "'}' expected near '\"") ||
                             text_starts_with(problem.text, "']' expected near '{")
                         ? " (is a comma missing before it?)"
                         : "");
    return fail_at(file, token->offset, err);
}

static struct word address_of(const void *value)
{
    return word_printf("%p", value);
}

/* It keeps the value, so that no other can come to have its address. */
static json_t *note_place(struct loose_json *file, json_t *value, size_t offset)
{
    json_t *place = json_pack("{sO sI}", "value", value, "offset", (json_int_t)offset);

    json_object_set_new(file->places, address_of(value).text, place);
    return place;
}

/* Jansson keeps members in the order of the text. A member's place is its key's. */
static size_t note_places(struct loose_json *file, json_t *value, const struct token **next)
{
    json_t *members = json_array(), *inner;
    const char *key;
    size_t index;

    while (!(*next)->has_place)
        ++*next;
    const size_t offset = (*next)++->offset;
    json_object_foreach(value, key, inner)
        json_array_append_new(members, json_integer((json_int_t)note_places(file, inner, next)));
    json_array_foreach(value, index, inner)
        note_places(file, inner, next);
    if (!json_is_boolean(value) && !json_is_null(value))
        json_object_set(note_place(file, value, offset), "members", members);
    json_decref(members);
    return offset;
}

/* `culprit` is a value, or an object's entry: see json_blame. NULL if it is not this file's. */
static const json_t *find_offset(const struct loose_json *file, const void *culprit)
{
    json_t *place = json_object_get(file->places, address_of(culprit).text);
    const char *address;

    if (place)
        return json_object_get(place, "offset");
    json_object_foreach(file->places, address, place) {
        json_t *object = json_object_get(place, "value");
        void *entry = json_object_iter(object);

        for (size_t i = 0; entry; entry = json_object_iter_next(object, entry), i++)
            if (entry == culprit)
                return json_array_get(json_object_get(place, "members"), i);
    }
    return NULL;
}

bool loose_json_read(const char *path, int64_t limit_bytes, struct loose_json *file,
                     struct error *err)
{
    file->path = path_printf("%s", path);
    file->places = json_object();
    if (!file_read_text(path, limit_bytes, &file->text, err))
        return false;
    struct tidier tidier = {file->text.bytes, .at = file->text.bytes};
    const bool ok = tidy(file, &tidier, err) && parse(file, &tidier, err);
    const struct token *next = tidier.tokens;

    if (ok)
        note_places(file, file->root, &next);
    text_free(&tidier.strict);
    free(tidier.tokens);
    return ok;
}

void loose_json_note_change(struct loose_json *file, const json_t *old, json_t *fresh)
{
    note_place(file, fresh, (size_t)json_integer_value(find_offset(file, old)));
}

bool loose_json_locate(const struct loose_json *file, struct error *err)
{
    const json_t *offset = find_offset(file, err->culprit);

    return offset ? fail_at(file, (size_t)json_integer_value(offset), err)
                  : error_prefix(err, "%s", file->path.text);
}

void loose_json_free(struct loose_json *file)
{
    json_decref(file->root);
    json_decref(file->places);
    text_free(&file->text);
}
