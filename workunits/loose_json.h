/* A JSON file as a person writes it: with comments, a comma after the last item, curly quotes, or
 * 1,000,000. Those are taken out, and Jansson reads what is left. A number that is not JSON's, or
 * that a double would round to a whole one, becomes a string. What is signed or sent is never read
 * this way. */
#pragma once

#include "common/file.h"
#include "common/json.h"

/* Start from {0}. The holder calls loose_json_free, whether or not the reading succeeded. */
struct loose_json {
    json_t *root; /* an object */
    struct path path;
    struct text text;
    json_t
        *places; /* by each value's address: the value, its offset in the text, and its members' */
};

bool loose_json_read(const char *path, int64_t limit_bytes, struct loose_json *file,
                     struct error *err);
/* Lets `fresh` stand at the place of `old`. */
void loose_json_note_change(struct loose_json *file, const json_t *old, json_t *fresh);
/* Puts the path before the message, with the line and column of its culprit if that is one of the
 * file's values. Returns false. */
bool loose_json_locate(const struct loose_json *file, struct error *err);
void loose_json_free(struct loose_json *file);
