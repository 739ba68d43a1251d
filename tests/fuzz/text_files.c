#include <stdlib.h>
#include <string.h>

#include "common/decoder.h"
#include "tests/fuzz/text.h"
#include "workunits/app_file.h"

static void check_written(const json_t *json)
{
    struct text line = {0};

    json_add_text(&line, json);
    json_t *again = json_loadb(line.bytes, line.size, JSON_REJECT_DUPLICATES, NULL);
    REQUIRE(json_equal(json, again) && !strchr(line.bytes, '\n'));
    json_decref(again);
    text_free(&line);
}

/* `theirs` has every integer as a real. Ours may have one as a string, if it is too long. */
static bool same_but_for_integers(json_t *ours, json_t *theirs)
{
    const char *key;
    json_t *member;
    size_t index;

    if (json_is_real(theirs))
        return json_real_value(theirs) == (json_is_string(ours)
                                               ? strtod(json_string_value(ours), NULL)
                                               : json_number_value(ours));
    json_object_foreach(theirs, key, member)
        if (!same_but_for_integers(json_object_get(ours, key), member))
            return false;
    json_array_foreach(theirs, index, member)
        if (!same_but_for_integers(json_array_get(ours, index), member))
            return false;
    return json_is_object(theirs)  ? json_object_size(ours) == json_object_size(theirs)
           : json_is_array(theirs) ? json_array_size(ours) == json_array_size(theirs)
                                   : json_equal(ours, theirs);
}

/* Whatever lull adds to Jansson, it takes all that Jansson takes, and nothing that is not JSON. */
bool fuzz_json_file(struct input input)
{
    const struct path path = fuzz_file("file.json", input.bytes, input.size);
    struct text decoded = {0};
    struct error err = {0};
    json_t *ours;
    json_error_t problem;

    if (!file_read_text(path.text, MIB, &decoded, &err)) {
        text_free(&decoded);
        return false;
    }
    const bool ok = fuzz_outcome(json_read_file(path.text, MIB, &ours, &err), &err);
    json_t *strict = json_loadb(decoded.bytes, decoded.size, JSON_REJECT_DUPLICATES, NULL);
    json_t *as_reals = json_loadb(decoded.bytes, decoded.size,
                                  JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &problem);
    REQUIRE(!json_is_object(strict) || json_equal(ours, strict));
    if (ok) {
        REQUIRE(as_reals ? same_but_for_integers(ours, as_reals)
                         : json_error_code(&problem) == json_error_numeric_overflow);
        check_written(ours);
    }
    json_decref(ours);
    json_decref(strict);
    json_decref(as_reals);
    text_free(&decoded);
    return ok;
}

/* What is JSON already is read as such, and whatever is read can be placed. */
bool fuzz_app_file(struct input input)
{
    const struct path path = fuzz_file("app.json", input.bytes, input.size);
    struct loose_json file = {0}, tidied = {0};
    struct error err = {0};
    const bool is_read = loose_json_read(path.text, MIB, &file, &err);
    json_t *strict = NULL,
           *as_reals = json_loadb((const char *)input.bytes, input.size,
                                  JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);

    if (json_parse((const char *)input.bytes, input.size, &strict, &err))
        REQUIRE(is_read && same_but_for_integers(file.root, as_reals));
    const bool ok = fuzz_outcome(app_file_read(path.text, &tidied, &err), &err);
    if (ok) {
        check_written(tidied.root);
        error_record(&err, ERR_INVALID, "wrong");
        error_blame(&err, tidied.root);
        loose_json_locate(&tidied, &err);
        REQUIRE(strstr(err.message, ", column "));
    }
    json_decref(strict);
    json_decref(as_reals);
    loose_json_free(&file);
    loose_json_free(&tidied);
    return ok;
}

static bool is_utf8(const void *bytes, size_t size)
{
    json_t *string = json_stringn(bytes, size);

    json_decref(string);
    return string != NULL;
}

static void check_printable(struct input input)
{
    char *text = input_string(input), *once = input_string(input), cut[7];

    text_make_printable(once);
    REQUIRE(fuzz_is_printable(once) && strlen(once) == strlen(text));
    text_copy_printable(cut, sizeof cut, text);
    REQUIRE(fuzz_is_printable(cut));
    free(text);
    free(once);
}

bool fuzz_encoding(struct input input)
{
    struct text text = {0};
    struct error err = {0};

    check_printable(input);
    text_add(&text, input.bytes, input.size);
    const bool is_plain = is_utf8(text.bytes, text.size) && strlen(text.bytes) == text.size &&
                          !text_starts_with(text.bytes, "\xef\xbb\xbf");
    const bool ok = fuzz_outcome(decoder_rewrite(&text, &err), &err);
    REQUIRE(!ok || (strlen(text.bytes) == text.size && is_utf8(text.bytes, text.size)));
    REQUIRE(!is_plain ||
            (ok && text.size == input.size && memcmp(text.bytes, input.bytes, text.size) == 0));
    text_free(&text);
    return ok;
}
