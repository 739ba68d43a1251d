#include "common/label.h"

#include <string.h>

int label_find(const json_t *names, const char *name)
{
    for (size_t i = 0; i < json_array_size(names); i++)
        if (text_equal(json_string_value(json_array_get(names, i)), name))
            return (int)i;
    return -1;
}

static bool check_name(const json_t *json, struct error *err)
{
    const char *name = json_string_value(json);
    char printable[LABEL_NAME_MAX_BYTES + 1];

    text_copy_printable(printable, sizeof printable, name ? name : "");
    return (printable[0] && text_equal(printable, name)) ||
           error_set(err, ERR_INVALID,
                     "a label's name is %s, but must be one line of text, of 1 to %d bytes",
                     json_brief(json).text, LABEL_NAME_MAX_BYTES);
}

static bool refuse_clash(const char *name, const char *owner, struct error *err)
{
    return error_set(err, ERR_INVALID,
                     "a label cannot be called \"%s\", since the results have that column for %s",
                     name, owner);
}

static bool check_given_columns(const struct app *app, const char *name, struct error *err)
{
    if (text_equal(name, "unit"))
        return refuse_clash(name, "the unit's number", err);
    if (app_find_param(app, name) >= 0)
        return refuse_clash(name, "a parameter", err);
    for (const struct buffer *at = app->buffers; at < app->buffers + app->buffer_count; at++)
        if (at->role == ROLE_INPUT &&
            (text_equal(name, at->name) || text_equal(name, word_printf("%s.name", at->name).text)))
            return refuse_clash(name, "an input", err);
    return true;
}

struct search {
    const json_t *names;
    int found;
};

static void look_for_field(void *context, const char *path, enum scalar type, size_t offset)
{
    struct search *search = context;

    (void)type;
    (void)offset;
    if (search->found < 0)
        search->found = label_find(search->names, path);
}

bool label_check_names(const struct app *app, const json_t *names, struct error *err)
{
    struct search search = {names, -1};

    if (json_array_size(names) > LABELS_MOST)
        return error_set(err, ERR_INVALID, "there are %zu labels; the limit is %d",
                         json_array_size(names), LABELS_MOST);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));

        if (!check_name(json_array_get(names, i), err) || !check_given_columns(app, name, err))
            return false;
        if (label_find(names, name) != (int)i)
            return error_set(err, ERR_INVALID, "the label \"%s\" is given twice", name);
    }
    for (int i = 0; json_array_size(names) && i < app->buffer_count; i++)
        if (app->buffers[i].role == ROLE_RESULT)
            record_each_scalar(&app->buffers[i].element, look_for_field, &search);
    return search.found < 0 ||
           refuse_clash(json_string_value(json_array_get(names, (size_t)search.found)),
                        "a field of the result", err);
}

bool label_from_text(const char *name, const char *text, json_t **label, struct error *err)
{
    const size_t size = strlen(text);
    char kept[LABEL_MAX_BYTES + 1];

    if (size > LABEL_MAX_BYTES)
        return error_set(err, ERR_INVALID, "the label \"%s\" has %zu bytes; the limit is %d", name,
                         size, LABEL_MAX_BYTES);
    memcpy(kept, text, size + 1);
    text_make_printable(kept);
    for (const char *at = text; (at = strpbrk(at, "\t\n")); at++)
        kept[at - text] = *at;
    *label = json_string(kept);
    return true;
}

bool label_is_feed_column(const char *column, const char *name)
{
    while (text_starts_with(column, "feed."))
        column += strlen("feed.");
    return text_equal(column, name);
}
