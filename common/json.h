/* Reading JSON with errors that name the key, and lull's way of carrying numbers in it. Strings
 * that the getters return belong to the document. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "common/arena.h"
#include "common/hash.h"
#include "common/value.h"

/* Parses an object. A repeated key is an error. */
bool json_parse(const char *bytes, size_t size, json_t **object, struct error *err);
/* The same, into an arena: see arena_use_for_json. */
bool json_parse_into(struct arena *arena, const char *bytes, size_t size, json_t **object,
                     struct error *err);
/* The same for a file, as a person may have saved it. */
bool json_read_file(const char *path, int64_t limit_bytes, json_t **object, struct error *err);
bool json_write_file(const char *path, const json_t *json, mode_t mode, struct error *err);
/* On one line, each real with the fewest digits that read back the same, and with every control
 * character escaped: so it is safe on a terminal. */
void json_add_text(struct text *text, const json_t *json);
/* On many lines, as in a file. */
void json_add_indented(struct text *text, const json_t *json);
/* On one line of stdout. */
void json_print(const json_t *json);

/* Blames that member for the error, or the object if it is missing. Returns false. */
bool json_blame(const json_t *object, const char *key, struct error *err);
/* Fails unless `json` is an object whose keys are all in `allowed`, which ends with NULL. */
bool json_check_keys(const json_t *json, const char *const *allowed, struct error *err);
/* Checks a stored document's `format`, with advice if it is newer than `newest`. */
bool json_check_format(const json_t *object, int64_t newest, struct error *err);
bool json_has(const json_t *object, const char *key);

/* Each of these fails if the key is missing: guard an optional one with json_has. */
bool json_get_string(const json_t *object, const char *key, const char **string, struct error *err);
/* Copies what fits, and makes it printable. */
bool json_get_text(const json_t *object, const char *key, char *text, size_t size,
                   struct error *err);
/* Adds the string as it is. */
bool json_get_whole_text(const json_t *json, const char *key, int64_t most_bytes, struct text *text,
                         struct error *err);
bool json_get_integer(const json_t *object, const char *key, int64_t least, int64_t greatest,
                      int64_t *integer, struct error *err);
bool json_get_int(const json_t *object, const char *key, int least, int greatest, int *integer,
                  struct error *err);
bool json_get_bool(const json_t *object, const char *key, bool *flag, struct error *err);
/* Finds a string in a list that ends with NULL. */
bool json_get_choice(const json_t *object, const char *key, const char *const *names, int *choice,
                     struct error *err);
bool json_get_hash(const json_t *object, const char *key, struct hash *hash, struct error *err);
bool json_get_array(const json_t *object, const char *key, size_t most, json_t **array,
                    struct error *err);
bool json_get_object(const json_t *object, const char *key, size_t most, json_t **member,
                     struct error *err);

/* For showing a reply: "" or 0 where the key is missing or of another type. */
const char *json_string_at(const json_t *object, const char *key);
int64_t json_integer_at(const json_t *object, const char *key);

/* A string from text that may be broken UTF-8. */
json_t *json_printable(const char *text);
json_t *json_from_hash(const struct hash *hash);
/* {"size": ..., "sha256": ...} */
json_t *json_from_file_ref(const struct file_ref *ref);
bool json_to_file_ref(const json_t *json, struct file_ref *ref, struct error *err);
/* Integers beyond 2^53, NaN and the infinities become strings. */
json_t *json_from_value(struct value value, enum scalar type);
/* Takes a number or a string of one. Fails unless `type` holds it. */
bool json_to_value(const json_t *json, enum scalar type, struct value *value);
/* The start of a value, for a message. */
struct word json_brief(const json_t *json);
