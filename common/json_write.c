/* The part of json.h that writes. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/file.h"
#include "common/json.h"

static int add_dumped(const char *bytes, size_t size, void *text)
{
    text_add(text, bytes, size);
    return 0;
}

/* Jansson escapes only the controls below a space. It hands over whole characters. */
static int add_escaped(const char *bytes, size_t size, void *text)
{
    const char *from = bytes;

    for (const char *at = bytes; at < bytes + size; at++) {
        uint32_t code;
        const size_t length = (unsigned char)*at < 0x7f ? 0 : text_read_character(at, &code);

        if (length && text_is_control(code)) {
            text_add(text, from, (size_t)(at - from));
            text_printf(text, "\\u%04" PRIX32, code);
            from = at + length;
        }
    }
    return add_dumped(from, (size_t)(bytes + size - from), text);
}

void json_add_indented(struct text *text, const json_t *json)
{
    json_dump_callback(json, add_dumped, text, JSON_INDENT(2));
    text_add_string(text, "\n");
}

bool json_write_file(const char *path, const json_t *json, mode_t mode, struct error *err)
{
    struct text text = {0};

    json_add_indented(&text, json);
    const bool ok = file_write(path, text.bytes, text.size, mode, err);
    text_free(&text);
    return ok;
}

static bool holds_real(json_t *json)
{
    const char *key;
    json_t *member;
    size_t index;

    json_object_foreach(json, key, member)
        if (holds_real(member))
            return true;
    json_array_foreach(json, index, member)
        if (holds_real(member))
            return true;
    return json_is_real(json);
}

static void add_members(struct text *text, json_t *json)
{
    const char *key, *separator = "";
    json_t *member;
    size_t index;

    json_object_foreach(json, key, member) {
        json_t *name = json_string(key);

        text_add_string(text, separator);
        json_add_text(text, name);
        text_add_string(text, ":");
        json_add_text(text, member);
        json_decref(name);
        separator = ",";
    }
    json_array_foreach(json, index, member) {
        text_add_string(text, index ? "," : "");
        json_add_text(text, member);
    }
}

/* Jansson would print 0.1 as 0.10000000000000001, so it is given everything but the reals. */
void json_add_text(struct text *text, const json_t *json)
{
    if (json_is_integer(json)) {
        text_add_integer(text, json_integer_value(json));
    } else if (json_is_real(json)) {
        const struct word word = value_show(value_real(json_real_value(json)));

        text_printf(text, "%s%s", word.text, strpbrk(word.text, ".e") ? "" : ".0");
    } else if (holds_real((json_t *)json)) {
        text_add_string(text, json_is_object(json) ? "{" : "[");
        add_members(text, (json_t *)json);
        text_add_string(text, json_is_object(json) ? "}" : "]");
    } else {
        json_dump_callback(json, add_escaped, text, JSON_COMPACT | JSON_ENCODE_ANY);
    }
}

void json_print(const json_t *json)
{
    struct text text = {0};

    json_add_text(&text, json);
    puts(text_string(&text));
    text_free(&text);
}

struct word json_brief(const json_t *json)
{
    struct text text = {0};

    json_add_text(&text, json);
    const struct word word =
        word_printf("%.70s%s", text_string(&text), text.size > 70 ? "..." : "");
    text_free(&text);
    return word;
}
