#include "workunits/json_cursor.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define CHUNK_BYTES ((size_t)(16 * KIB))
#define MOST_LONG_INTEGERS 256 /* in one value */
/* A window begins with this much room, for the quotes around them. */
#define SLACK_BYTES ((size_t)2 * MOST_LONG_INTEGERS)
/* Jansson may stop this far before a token, or a character, that the window cuts short. */
#define MARGIN_BYTES 16

struct json_cursor json_cursor_at(int fd, int64_t offset, int64_t line)
{
    return (struct json_cursor){fd, line, .end = offset};
}

static size_t left_in(const struct json_cursor *cursor)
{
    return cursor->window.size - cursor->at;
}

struct json_cursor json_cursor_fork(const struct json_cursor *cursor)
{
    return json_cursor_at(cursor->fd, cursor->end - (int64_t)left_in(cursor), cursor->line);
}

void json_cursor_free(struct json_cursor *cursor)
{
    text_free(&cursor->window);
}

/* At least doubles what is left, so that a long value is parsed only a few times. */
static bool read_more(struct json_cursor *cursor)
{
    const size_t left = left_in(cursor);
    struct text window = {0};
    char chunk[CHUNK_BYTES];
    ssize_t size;

    memset(chunk, ' ', SLACK_BYTES);
    text_add(&window, chunk, SLACK_BYTES);
    text_add(&window, text_string(&cursor->window) + cursor->at, left);
    do {
        size = pread(cursor->fd, chunk, sizeof chunk, cursor->end);
        cursor->has_failed |= size < 0;
        text_add(&window, chunk, (size_t)GREATER(size, 0));
        cursor->end += GREATER(size, 0);
    } while (size > 0 && window.size < SLACK_BYTES + 2 * left);
    text_free(&cursor->window);
    cursor->window = window;
    cursor->at = SLACK_BYTES;
    return left_in(cursor) > left;
}

static void pass(struct json_cursor *cursor, size_t size)
{
    for (; size > 0; size--)
        cursor->line += cursor->window.bytes[cursor->at++] == '\n';
}

char json_cursor_peek(struct json_cursor *cursor)
{
    while (left_in(cursor) || read_more(cursor)) {
        const char next = cursor->window.bytes[cursor->at];

        if (next != ' ' && next != '\t' && next != '\n')
            return next;
        pass(cursor, 1);
    }
    return 0;
}

bool json_cursor_take(struct json_cursor *cursor, char mark)
{
    const bool is_next = json_cursor_peek(cursor) == mark;

    pass(cursor, is_next && mark);
    return is_next;
}

bool json_cursor_expect(struct json_cursor *cursor, char mark, struct error *err)
{
    if (json_cursor_take(cursor, mark) && !cursor->has_failed)
        return true;
    if (cursor->has_failed)
        return error_set(err, ERR_SYSTEM, "line %" PRId64 ": cannot read it", cursor->line);
    const char *next = cursor->window.bytes + cursor->at;
    return error_set(err, ERR_INVALID, "line %" PRId64 ": not valid JSON: %s expected near %s",
                     cursor->line, mark ? word_printf("'%c'", mark).text : "end of file",
                     *next ? word_printf("'%.*s'", (int)LESSER(strcspn(next, "\n"), 20), next).text
                           : "end of file");
}

/* Jansson stops at integers past 2^63, such as half of all u64 seeds. This puts quotes around one,
 * by moving what is before it back over bytes that have been passed. */
static bool quote_long_integer(struct json_cursor *cursor, const json_error_t *problem)
{
    char *value = cursor->window.bytes + cursor->at, *end = value + problem->position, *start = end;

    if (json_error_code(problem) != json_error_numeric_overflow ||
        !strstr(problem->text, "integer") || cursor->at < 2 || end[strspn(end, " \t\n")] == ':')
        return false;
    while (start > value && start[-1] >= '0' && start[-1] <= '9')
        start--;
    start -= start > value && start[-1] == '-';
    memmove(value - 2, value, (size_t)(start - value));
    memmove(start - 1, start, (size_t)(end - start));
    start[-2] = end[-1] = '"';
    cursor->at -= 2;
    return true;
}

static bool refuse(const struct json_cursor *cursor, const json_error_t *problem, struct error *err)
{
    const bool has_nul = json_error_code(problem) == json_error_null_character;

    error_record(
        err, ERR_INVALID, "line %" PRId64 ": %s%s", cursor->line + GREATER(problem->line, 1) - 1,
        has_nul ? "a text holds a NUL, " : "not valid JSON: ", has_nul ? "\\u0000" : problem->text);
    if (strstr(problem->text, "near 'NaN'") || strstr(problem->text, "near 'None'"))
        error_append(err, " (write null for the default)");
    else if (strstr(problem->text, "near '/'") || strstr(problem->text, "near '#'"))
        error_append(err, " (JSON has no comments)");
    else if (strstr(problem->text, "expected near '}'") || strstr(problem->text, "token near ']'"))
        error_append(err, " (is there a comma too many before it?)");
    return false;
}

bool json_cursor_value(struct json_cursor *cursor, json_t **value, struct error *err)
{
    const size_t flags = JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES;
    json_error_t problem;

    json_cursor_peek(cursor);
    for (int quoted = 0;;) {
        *value = json_loadb(cursor->window.bytes + cursor->at, left_in(cursor), flags, &problem);
        const size_t size = (size_t)problem.position;
        const bool is_too_long = size > (size_t)JSON_VALUE_MAX_BYTES;

        if (is_too_long || (size + MARGIN_BYTES >= left_in(cursor) && read_more(cursor))) {
            json_decref(*value);
            *value = NULL;
            if (is_too_long)
                return error_set(err, ERR_TOO_LARGE,
                                 "line %" PRId64 ": a row is longer than the limit of %s",
                                 cursor->line, word_bytes(JSON_VALUE_MAX_BYTES).text);
        } else if (*value) {
            pass(cursor, size);
            return true;
        } else if (quoted == MOST_LONG_INTEGERS &&
                   json_error_code(&problem) == json_error_numeric_overflow) {
            return error_set(err, ERR_TOO_LARGE,
                             "line %" PRId64 ": a row has more than the limit of %d integers past "
                             "2^63; put them in quotes",
                             cursor->line, MOST_LONG_INTEGERS);
        } else if (quoted++ == MOST_LONG_INTEGERS || !quote_long_integer(cursor, &problem)) {
            return refuse(cursor, &problem, err);
        }
    }
}

bool json_cursor_key(struct json_cursor *cursor, json_t **key, struct error *err)
{
    *key = NULL;
    if (json_cursor_peek(cursor) != '"')
        return json_cursor_expect(cursor, '"', err) && error_failed();
    if (json_cursor_value(cursor, key, err) && json_cursor_expect(cursor, ':', err))
        return true;
    json_decref(*key);
    *key = NULL;
    return false;
}
