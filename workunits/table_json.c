#include "workunits/table_json.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/label.h"

#define FORMS "a JSON table is a list of objects, an object on each line, or an object of columns"

static struct json_cursor cursor_at_start(const struct table_text *text)
{
    return json_cursor_at(fileno(text->file), 0, 1);
}

/* A title may begin with a bracket too, as "[draft] sweep" does. */
bool table_is_json(const struct table_text *text)
{
    struct json_cursor cursor = cursor_at_start(text);
    const bool is_json =
        json_cursor_take(&cursor, '{') ||
        (json_cursor_take(&cursor, '[') && strchr("{[]\"/-0123456789", json_cursor_peek(&cursor)));

    json_cursor_free(&cursor);
    return is_json;
}

static bool place_of(struct table_json *json, const char *name, int *place, struct error *err)
{
    const json_t *known = json_object_get(json->places, name);

    *place = known ? (int)json_integer_value(known) : json->names.count;
    if (known)
        return true;
    if (*place == TABLE_MAX_COLUMNS)
        return error_set(err, ERR_INVALID,
                         "line %" PRId64 ": there are more than the limit of %d columns",
                         json->row.line, TABLE_MAX_COLUMNS);
    json_object_set_new(json->places, name, json_integer(*place));
    table_row_add(&json->names, name, strlen(name), false);
    json->first_lines[*place] = json->row.line;
    return true;
}

static void add_cell(struct table_row *row, const json_t *value)
{
    struct text text = {0};

    if (json_is_string(value)) {
        table_row_add(row, json_string_value(value), json_string_length(value), false);
        return;
    }
    if (value && !json_is_null(value))
        json_add_text(&text, value);
    table_row_add(row, text_string(&text), text.size, json_is_number(value));
    text_free(&text);
}

/* Steps to the next item of a list or an object, or past its end. A comma too many does no harm. */
static bool step(struct json_cursor *cursor, char closing, bool is_first, bool *has_item,
                 struct error *err)
{
    const bool has_comma = !is_first && json_cursor_take(cursor, ',');

    *has_item = !json_cursor_take(cursor, closing);
    return !*has_item || is_first || has_comma ||
           json_cursor_expect(cursor, (char)(json_cursor_peek(cursor) ? ',' : closing), err);
}

/* Reads a column's next value, and the key that it has if the column is an object. */
static bool read_entry(struct json_cursor *cursor, bool is_first, json_t **key, json_t **value,
                       struct error *err)
{
    bool has_item;

    *key = *value = NULL;
    return step(cursor, cursor->closing, is_first, &has_item, err) &&
           (!has_item || ((cursor->closing == ']' || json_cursor_key(cursor, key, err)) &&
                          json_cursor_value(cursor, value, err)));
}

static bool pass_column(struct json_cursor *cursor, const char *name, struct error *err)
{
    bool ok = true, has_value = true;

    for (bool is_first = true; ok && has_value; is_first = false) {
        json_t *key, *value;

        ok = read_entry(cursor, is_first, &key, &value, err) &&
             ((!json_is_object(value) && !json_is_array(value)) ||
              error_set(err, ERR_INVALID,
                        "line %" PRId64 ": \"%.60s\" is not a column of plain values; " FORMS,
                        cursor->line, name));
        has_value = value;
        json_decref(key);
        json_decref(value);
    }
    return ok;
}

static bool add_column(struct table_json *json, struct json_cursor *scout, const char *name,
                       struct error *err)
{
    int place;

    json->row.line = scout->line;
    scout->closing = (char)(json_cursor_take(scout, '{')   ? '}'
                            : json_cursor_take(scout, '[') ? ']'
                                                           : 0);
    if (!scout->closing)
        return error_set(err, ERR_INVALID, "line %" PRId64 ": \"%.60s\" is not a column; " FORMS,
                         scout->line, name);
    if (!place_of(json, name, &place, err))
        return false;
    if (place < json->cursor_count)
        return error_set(err, ERR_INVALID, "line %" PRId64 ": the column \"%.60s\" is given twice",
                         scout->line, name);
    json->cursors = memory_grow(json->cursors, json->cursor_count++, sizeof *json->cursors);
    json->cursors[place] = json_cursor_fork(scout);
    json->cursors[place].closing = scout->closing;
    return pass_column(scout, name, err);
}

/* Leaves a cursor at the start of each, so that they can be read side by side. */
static bool find_columns(struct table_json *json, struct json_cursor *scout, struct error *err)
{
    bool has_item;

    json_cursor_take(scout, '{');
    while (step(scout, '}', !json->cursor_count, &has_item, err)) {
        json_t *name;

        if (!has_item)
            return json_cursor_expect(scout, 0, err);
        const bool ok = json_cursor_key(scout, &name, err) &&
                        add_column(json, scout, json_string_value(name), err);
        json_decref(name);
        if (!ok)
            break;
    }
    return false;
}

static bool is_part_of_unit(const char *key)
{
    static const char *const parts[] = {"params", "inputs", LABELS_KEY, NULL};

    return names_find(parts, key) >= 0;
}

static bool begins_with_column(const struct table_text *text)
{
    struct json_cursor cursor = cursor_at_start(text);
    struct error ignored;
    json_t *key = NULL;
    const bool is_column = json_cursor_take(&cursor, '{') &&
                           json_cursor_key(&cursor, &key, &ignored) &&
                           !is_part_of_unit(json_string_value(key)) &&
                           (json_cursor_take(&cursor, '{') || json_cursor_take(&cursor, '['));

    json_decref(key);
    json_cursor_free(&cursor);
    return is_column;
}

bool table_json_open(const struct table_text *text, struct table_json *json, struct error *err)
{
    struct json_cursor scout = cursor_at_start(text);
    bool ok = true;

    *json = (struct table_json){.places = json_object()};
    if (!table_text_make_private_file(&json->kept, err))
        return false;
    if (begins_with_column(text)) {
        json->form = JSON_FORM_COLUMNS;
        ok = find_columns(json, &scout, err);
    } else {
        json->form = json_cursor_take(&scout, '[') ? JSON_FORM_LIST : JSON_FORM_LINES;
        json->cursors = memory_new(1, sizeof *json->cursors);
        json->cursors[json->cursor_count++] = json_cursor_fork(&scout);
    }
    json_cursor_free(&scout);
    return ok;
}

static bool next_of_columns(struct table_json *json, bool *has_row, struct error *err)
{
    json_t *first_key = NULL;
    bool ok = true;

    for (int i = 0; ok && i < json->cursor_count; i++) {
        json_t *key, *value;

        ok = read_entry(&json->cursors[i], !json->row_count, &key, &value, err);
        if (i == 0) {
            first_key = json_incref(key);
            *has_row = value;
        }
        if (ok &&
            (*has_row != (value != NULL) || (key && first_key && !json_equal(key, first_key))))
            ok =
                error_set(err, ERR_INVALID,
                          "row %" PRId64 ": the columns \"%.60s\" and \"%.60s\" must have the same "
                          "rows, in the same order",
                          json->row_count + 1, table_row_cell(&json->names, 0),
                          table_row_cell(&json->names, i));
        add_cell(&json->row, value);
        json_decref(key);
        json_decref(value);
    }
    json_decref(first_key);
    return ok;
}

/* With `in_parts`, a row of results gives its parameters, labels and the names of its files. */
static bool place_members(struct table_json *json, json_t *object, bool in_parts, json_t **values,
                          struct error *err)
{
    const bool is_result = in_parts && json_has(object, "seq") && json_has(object, "params");
    const char *key;
    json_t *member;
    int place;

    json->is_results |= is_result;
    json_object_foreach(object, key, member) {
        if (in_parts && json_is_object(member) && is_part_of_unit(key)) {
            if (!place_members(json, member, false, values, err))
                return false;
        } else if (!is_result) {
            if (!place_of(json, key, &place, err))
                return false;
            if (values[place])
                return error_set(err, ERR_INVALID, "line %" PRId64 ": \"%.60s\" is given twice",
                                 json->row.line, key);
            values[place] = json_has(member, "sha256") ? json_object_get(member, "name") : member;
        }
    }
    return true;
}

static bool read_object(struct table_json *json, struct error *err)
{
    json_t *object, *values[TABLE_MAX_COLUMNS] = {0};

    json_cursor_peek(json->cursors);
    json->row.line = json->cursors->line;
    const bool ok = json_cursor_value(json->cursors, &object, err) &&
                    (json_is_object(object) ||
                     error_set(err, ERR_INVALID, "line %" PRId64 ": %s is not an object; " FORMS,
                               json->row.line, json_brief(object).text)) &&
                    place_members(json, object, true, values, err);
    for (int i = 0; ok && i < json->names.count; i++)
        add_cell(&json->row, values[i]);
    json_decref(object);
    return ok;
}

static bool next_object(struct table_json *json, bool *has_row, struct error *err)
{
    struct json_cursor *cursor = json->cursors;

    if (json->form == JSON_FORM_LINES) {
        json_cursor_take(cursor, ',');
        *has_row = json_cursor_peek(cursor);
    } else if (!step(cursor, ']', !json->row_count, has_row, err)) {
        return false;
    }
    return *has_row ? read_object(json, err) : json_cursor_expect(cursor, 0, err);
}

static bool parse_row(struct table_json *json, bool *has_row, struct error *err)
{
    *has_row = false;
    table_row_clear(&json->row);
    return (json->form == JSON_FORM_COLUMNS ? next_of_columns : next_object)(json, has_row, err) &&
           (!*has_row || table_row_write(&json->row, json->kept) ||
            error_errno(err, TABLE_COPY_FAILURE));
}

bool table_json_next(struct table_json *json, bool *has_row, struct error *err)
{
    const bool ok = json->is_parsed ? table_row_read(&json->row, json->kept, has_row) ||
                                          error_errno(err, "cannot read its temporary copy")
                                    : parse_row(json, has_row, err);

    json->row_count += *has_row;
    return ok;
}

bool table_json_rewind(struct table_json *json, struct error *err)
{
    json->row_count = 0;
    json->is_parsed = true;
    return fseeko(json->kept, 0, SEEK_SET) == 0 || error_errno(err, TABLE_COPY_FAILURE);
}

void table_json_close(struct table_json *json)
{
    for (int i = 0; i < json->cursor_count; i++)
        json_cursor_free(&json->cursors[i]);
    free(json->cursors);
    if (json->kept)
        fclose(json->kept);
    json_decref(json->places);
    table_row_free(&json->names);
    table_row_free(&json->row);
    *json = (struct table_json){0};
}
