/* A place in a JSON file that is too large to parse whole. Jansson parses each value; the cursor
 * only steps over the marks between them. Errors name the line. */
#pragma once

#include "common/json.h"

#define JSON_VALUE_MAX_BYTES MIB

struct json_cursor {
    int fd;
    int64_t line;
    int64_t end;        /* the offset in the file of the window's end */
    struct text window; /* what is left of it begins at `at` */
    size_t at;
    bool has_failed; /* to read */
    char closing;    /* for the caller: the bracket that ends its list */
};

/* The holder calls json_cursor_free. */
struct json_cursor json_cursor_at(int fd, int64_t offset, int64_t line);
/* Another, at the same place. */
struct json_cursor json_cursor_fork(const struct json_cursor *cursor);
void json_cursor_free(struct json_cursor *cursor);
/* Passes blanks, and gives the next byte, or 0 at the end. */
char json_cursor_peek(struct json_cursor *cursor);
/* Passes `mark`, if that is next. */
bool json_cursor_take(struct json_cursor *cursor, char mark);
/* The same, where nothing else would do. 0 is the file's end. */
bool json_cursor_expect(struct json_cursor *cursor, char mark, struct error *err);
/* The caller releases it. An integer past 2^63 becomes a string. */
bool json_cursor_value(struct json_cursor *cursor, json_t **value, struct error *err);
/* The same for a key, and its colon. */
bool json_cursor_key(struct json_cursor *cursor, json_t **key, struct error *err);
