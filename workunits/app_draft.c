#include "workunits/app_draft.h"

#include <stdlib.h>
#include <string.h>

#include "common/app.h"
#include "workunits/source_scan.h"

#define BLOCK_THREADS 256
#define DEFAULT_SIZE 1024
/* Room for each element of a type that was not understood. */
#define UNKNOWN_BYTES 256

struct drafter {
    json_t *params, *buffers, *plan;
    struct word size; /* the parameter that everything's size comes from */
    struct text *notes;
    bool is_full;
};

static json_t *element_for(const json_t *type)
{
    json_t *fields, *field;
    const char *name;

    if (json_has(type, "type"))
        return json_pack("{sO}", "type", json_object_get(type, "type"));
    fields = json_object();
    json_object_foreach(json_object_get(type, "fields"), name, field) {
        json_t *member = json_has(field, "type") && !json_has(field, "count")
                             ? json_incref(json_object_get(field, "type"))
                             : element_for(field);

        if (json_has(field, "count"))
            json_object_set(member, "count", json_object_get(field, "count"));
        json_object_set_new(fields, name, member);
    }
    return json_pack("{so}", "fields", fields);
}

static bool is_understood(const json_t *type)
{
    return json_has(type, "type") || json_has(type, "fields");
}

static bool is_same(const json_t *a, const json_t *b, const char *key)
{
    return json_has(a, key) ? json_equal(json_object_get(a, key), json_object_get(b, key))
                            : !json_has(b, key);
}

/* Kernels that use one name for one type share it. Takes over `entry`, and returns the name. */
static json_t *declare(struct drafter *drafter, json_t *list, const char *wanted, json_t *entry)
{
    static const char *const reserved[] = {"unit", "and", "or", "not", NULL};
    const json_t *others = list == drafter->params ? drafter->buffers : drafter->params;
    struct word name = word_printf("%.56s", wanted);

    for (int number = 2;; name = word_printf("%.56s_%d", wanted, number++)) {
        const json_t *earlier = json_object_get(list, name.text);

        if (earlier ? is_same(earlier, entry, "type") && is_same(earlier, entry, "fields")
                    : !json_has(others, name.text) && names_find(reserved, name.text) < 0)
            break;
    }
    drafter->is_full |= !json_has(list, name.text) && json_object_size(list) >= APP_MAX_BUFFERS - 1;
    if (!json_has(list, name.text) && !drafter->is_full)
        json_object_set(list, name.text, entry);
    json_decref(entry);
    return json_string(name.text);
}

static json_t *add_buffer(struct drafter *drafter, const char *name, const json_t *type,
                          bool is_sized)
{
    const bool is_plain = is_understood(type) && !json_has(type, "odd");
    json_t *buffer = json_pack("{ss}", "role", "input");

    json_object_update_new(buffer, is_plain ? element_for(type) : json_pack("{ss}", "type", "u8"));
    if (is_sized)
        json_object_set_new(buffer, "count",
                            is_plain ? json_string(drafter->size.text)
                                     : json_sprintf("%d * %s", UNKNOWN_BYTES, drafter->size.text));
    const size_t count_before = json_object_size(drafter->buffers);
    json_t *declared = declare(drafter, drafter->buffers, name, buffer);
    if (!is_plain && json_object_size(drafter->buffers) > count_before)
        text_printf(drafter->notes, "%s is given as bytes: its type was too hard to read.\n",
                    json_string_value(declared));
    if (is_sized && !json_has(type, "const"))
        json_object_set_new(json_object_get(drafter->buffers, json_string_value(declared)), "role",
                            json_string("output"));
    return declared;
}

static json_t *value_for(struct drafter *drafter, const char *name, const json_t *type);

static json_t *element_value_for(struct drafter *drafter, const char *name, const json_t *type)
{
    json_t *members, *field;
    const char *member;

    if (json_has(type, "pointer"))
        return add_buffer(drafter, name, type, true);
    if (json_has(type, "type"))
        return declare(drafter, drafter->params, name,
                       json_pack("{sO si}", "type", json_object_get(type, "type"), "default", 1));
    members = json_object();
    json_object_foreach(json_object_get(type, "fields"), member, field)
        json_object_set_new(members, member,
                            value_for(drafter,
                                      strlen(member) > 1 || text_equal(member, drafter->size.text)
                                          ? member
                                          : word_printf("%s_%s", name, member).text,
                                      field));
    return json_pack("{so}", "struct", members);
}

static json_t *value_for(struct drafter *drafter, const char *name, const json_t *type)
{
    if (!json_has(type, "count"))
        return element_value_for(drafter, name, type);
    json_t *list = json_array();
    for (int i = 0; i < json_integer_at(type, "count"); i++)
        json_array_append_new(
            list, json_has(type, "type") && !json_has(type, "pointer")
                      ? json_integer(0)
                      : element_value_for(drafter, word_printf("%s%d", name, i).text, type));
    return list;
}

static bool can_give(const json_t *type)
{
    return json_has(type, "pointer") ||
           (is_understood(type) && source_type_parts(type) <= APP_MAX_PARTS);
}

static void add_constant(struct drafter *drafter, const char *name, const json_t *type)
{
    const char *own_name = strrchr(name, ':') ? strrchr(name, ':') + 1 : name;
    const bool is_array = json_has(type, "count");
    json_t *value =
        is_array ? json_has(type, "pointer") ? NULL : add_buffer(drafter, own_name, type, false)
        : can_give(type) ? value_for(drafter, own_name, type)
                         : NULL;

    if (value && !drafter->is_full)
        json_array_append_new(drafter->plan, json_pack("{ss sO}", "symbol", name,
                                                       is_array ? "from" : "value", value));
    else
        text_printf(drafter->notes, "%s needs a \"symbol\" step that sets it.\n", name);
    json_decref(value);
}

/* An array among a function's parameters is a pointer. */
static json_t *args_for(struct drafter *drafter, const json_t *kernel)
{
    json_t *params = json_object_get(kernel, "params"), *type;
    const char *name;

    json_object_foreach(params, name, type)
        if (!json_has(type, "count") && !can_give(type))
            return NULL;
    json_t *args = json_array();
    json_object_foreach(params, name, type)
        json_array_append_new(args, json_has(type, "count") ? add_buffer(drafter, name, type, true)
                                                            : value_for(drafter, name, type));
    return args;
}

static void add_launch(struct drafter *drafter, const json_t *kernel)
{
    const char *name = json_string_at(kernel, "name");
    const bool has_shared = json_is_true(json_object_get(kernel, "shared"));

    if (json_is_true(json_object_get(kernel, "misguessed"))) {
        text_printf(drafter->notes, "%.*s is left out: its template's arguments are not known.\n",
                    (int)strcspn(name, "<"), name);
        return;
    }
    json_t *args = args_for(drafter, kernel);
    if (!args || drafter->is_full || json_array_size(args) > APP_MAX_ARGS) {
        text_printf(drafter->notes, "%s is left out: %s.\n", name,
                    args ? "an app has only so many parameters and buffers"
                         : "it takes something by value whose type was too hard to read");
        json_decref(args);
        return;
    }
    json_array_append_new(
        drafter->plan,
        json_pack("{ss so si so* so}", "kernel", name, "grid",
                  json_sprintf("ceil_div(%s, %d)", drafter->size.text, BLOCK_THREADS), "block",
                  BLOCK_THREADS, "shared", has_shared ? json_integer(8L * BLOCK_THREADS) : NULL,
                  "args", args));
    text_printf(drafter->notes, "%s: its \"grid\"%s \"block\"%s are guesses", name,
                has_shared ? "," : " and", has_shared ? " and \"shared\"" : "");
    if (json_is_true(json_object_get(kernel, "guessed")))
        text_add_string(drafter->notes, ", as are its template's arguments");
    if (json_has(kernel, "launch"))
        text_printf(drafter->notes, "; the source has <<<%s>>>", json_string_at(kernel, "launch"));
    text_add_string(drafter->notes, ".\n");
}

static void choose_size(struct drafter *drafter, const json_t *kernels)
{
    static const char *const likely[] = {"n",      "N",   "count",       "size",         "len",
                                         "length", "num", "numElements", "num_elements", NULL};
    const char *name, *type_name = "u32";
    json_t *kernel, *type;
    size_t i;

    json_array_foreach(kernels, i, kernel) {
        json_object_foreach(json_object_get(kernel, "params"), name, type) {
            const int scalar = names_find(scalar_names, json_string_at(type, "type"));

            if (drafter->size.text[0] || names_find(likely, name) < 0 ||
                json_has(type, "pointer") || json_has(type, "count") || scalar < 0 ||
                scalar_is_real(scalar) || scalar_size(scalar) < 2)
                continue;
            drafter->size = word_printf("%s", name);
            type_name = scalar_names[scalar];
        }
    }
    if (!drafter->size.text[0])
        drafter->size = word_printf("n");
    json_object_set_new(
        drafter->params, drafter->size.text,
        json_pack("{ss si si}", "type", type_name, "min", 1, "default", DEFAULT_SIZE));
}

/* An app has at least one output, and not too many. */
static void settle_roles(struct drafter *drafter)
{
    struct text inputs = {0}, outputs = {0};
    int output_count = 0;
    const char *name;
    json_t *buffer;

    json_object_foreach(drafter->buffers, name, buffer) {
        if (text_equal(json_string_at(buffer, "role"), "input"))
            text_add_item(&inputs, name);
        else if (output_count++ < APP_MAX_OUTPUTS)
            text_add_item(&outputs, name);
        else
            json_object_del(buffer, "role");
    }
    if (inputs.size)
        text_printf(drafter->notes, "Only read, so each is an \"input\" that needs a file: %s.\n",
                    inputs.bytes);
    if (outputs.size) {
        text_printf(
            drafter->notes,
            "Perhaps written, so each is an \"output\" that starts zeroed: %s. Make what you "
            "want in the table a \"result\", with no \"count\", and the rest \"state\" or "
            "\"input\". Reals need an \"rtol\".\n",
            outputs.bytes);
    } else {
        drafter->is_full = false;
        json_object_set_new(drafter->buffers, "unused_result",
                            json_pack("{ss ss}", "role", "result", "type", "u32"));
        text_add_string(drafter->notes,
                        "No kernel writes to a buffer, so there is no real result yet.\n");
    }
    text_free(&inputs);
    text_free(&outputs);
}

json_t *app_draft(const json_t *scan, struct text *notes)
{
    struct drafter drafter = {json_object(), json_object(), json_array(), .notes = notes};
    json_t *kernels = json_object_get(scan, "kernels"), *item;
    const char *name;
    size_t i;

    choose_size(&drafter, kernels);
    json_object_foreach(json_object_get(scan, "constants"), name, item)
        add_constant(&drafter, name, item);
    json_array_foreach(kernels, i, item)
        add_launch(&drafter, item);
    if (json_array_size(kernels) > SCAN_MAX_KERNELS)
        text_printf(notes, "Any kernels after the first %zu are left out.\n",
                    json_array_size(kernels));
    if (json_array_size(drafter.plan) == 0)
        json_array_append_new(drafter.plan,
                              json_pack("{ss si}", "fail", "the plan is not written yet", "if", 1));
    settle_roles(&drafter);
    text_printf(
        notes,
        "Each \"count\" is a guess, from the parameter %s. So is each \"default\", and each 0 "
        "in a list.\nThe plan launches each kernel once: add any \"repeat\", and \"split\" "
        "long launches.\n",
        drafter.size.text);
    return json_pack("{so so so}", "params", drafter.params, "buffers", drafter.buffers, "plan",
                     drafter.plan);
}

static void add_line(struct text *text, const char *indent, const char *key, const json_t *value)
{
    char *line = json_dumps(value, JSON_ENCODE_ANY);

    text_printf(text, "%s\n%s", strchr("{[", text->bytes[text->size - 1]) ? "" : ",", indent);
    if (key)
        text_printf(text, "\"%s\": ", key);
    /* No name in a step has a quote in it, so this can only be the key. */
    const char *args = key ? NULL : strstr(line, " \"args\": ");
    text_printf(text, "%.*s", (int)(args ? (size_t)(args - line) : strlen(line)), line);
    if (args)
        text_printf(text, "\n%s%s", indent, args);
    free(line);
}

void app_draft_add_text(struct text *text, const json_t *app)
{
    const char *key, *name;
    json_t *value, *item;
    size_t i;

    text_add_string(text, "{");
    json_object_foreach((json_t *)app, key, value) {
        if (!json_is_object(value) && !text_equal(key, "plan")) {
            add_line(text, "  ", key, value);
            continue;
        }
        text_printf(text, ",\n  \"%s\": %s", key, json_is_object(value) ? "{" : "[");
        json_object_foreach(value, name, item)
            add_line(text, "    ", name, item);
        json_array_foreach(value, i, item)
            add_line(text, "    ", NULL, item);
        text_add_string(text, json_is_object(value) ? "\n  }" : "\n  ]");
    }
    text_add_string(text, "\n}\n");
}
