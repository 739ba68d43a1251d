#include "workunits/table_header.h"

#include <string.h>
#include <strings.h>

#include "common/number.h"
#include "common/spelling.h"

#define NAME_SUFFIX ".name"
#define MOST_GUESSED 16 /* of a line's cells, since a guess is costly */
#define MOST_LISTED_BYTES 300

void table_header_start(const struct app *app, const struct table_choices *choices,
                        struct table_header *header)
{
    int count = 0;

    *header = (struct table_header){app, choices, .label_names = json_array()};
    for (int i = 0; i < app->param_count; i++)
        header->names[count++] = app->params[i].name;
    for (int i = 0; i < app->buffer_count; i++)
        if (app->buffers[i].role == ROLE_INPUT)
            header->names[count++] = app->buffers[i].name;
}

void table_header_free(struct table_header *header)
{
    json_decref(header->label_names);
    text_free(&header->passed_over);
}

static struct table_column column_of(const struct app *app, const char *name)
{
    const int param = app_find_param(app, name);

    return param >= 0 ? (struct table_column){USE_PARAM, param}
                      : (struct table_column){USE_INPUT, app_find_buffer(app, name)};
}

typedef int finder(const char *const *names, const char *name);

static struct table_column find_with(const struct table_header *header, const char *name,
                                     finder *find)
{
    const int ignored = find(header->choices->ignored, name);
    const int label = find(header->choices->labels, name), place = find(header->names, name);

    if (ignored >= 0)
        return (struct table_column){USE_PASSED_OVER, ignored};
    if (label >= 0)
        return (struct table_column){USE_LABEL, label};
    return place < 0 ? (struct table_column){USE_NONE, 0}
                     : column_of(header->app, header->names[place]);
}

static struct table_column find_column(const struct table_header *header, const char *name)
{
    const char *suffix = strrchr(name, '.');
    struct table_column column = find_with(header, name, names_find);

    if (column.use == USE_NONE && name[0])
        column = find_with(header, name, spelling_find);
    if (column.use != USE_NONE || !suffix || strcasecmp(suffix, NAME_SUFFIX) != 0)
        return column;
    /* Results give an input's file as INPUT.name. */
    column = find_with(header, word_printf("%.*s", (int)(suffix - name), name).text, spelling_find);
    return column.use == USE_INPUT ? column : (struct table_column){USE_NONE, 0};
}

enum column_use table_header_use(const struct table_header *header, const char *name)
{
    return find_column(header, name).use;
}

int table_header_score(void *context, const struct table_row *row, bool is_comment)
{
    const struct table_header *header = context;
    int sure_count = 0, near_count = 0;

    for (int i = 0; i < LESSER(row->filled_count, TABLE_MAX_COLUMNS); i++) {
        const char *cell = table_row_cell(row, i);

        if (!cell[0] || number_is_written(cell))
            continue;
        if (find_column(header, cell).use != USE_NONE)
            sure_count++;
        else if (i < MOST_GUESSED && near_count < 3 && guess_among(header->names, cell).name)
            near_count++;
    }
    /* A comment is the header only if nothing else is as good. */
    return GREATER(CSV_SURE_SCORE * sure_count + near_count - 2 * is_comment, 0);
}

bool table_header_append_names(const struct table_header *header, struct error *err)
{
    error_append(err, "; %s takes ", header->app->name);
    for (int i = 0; header->names[i] && strlen(err->message) < ERROR_BYTES / 2; i++)
        error_append(err, "%s%s", i ? ", " : "", header->names[i]);
    error_append(err, "%s", header->names[0] ? "" : "none");
    return false;
}

static void add_field(void *fields, const char *path, enum scalar type, size_t offset)
{
    (void)type;
    (void)offset;
    json_object_set_new(fields, path, json_true());
}

/* The columns that results have beside those of their units, as the keys of an object. */
static json_t *result_columns(const struct app *app)
{
    json_t *fields = json_pack("{sb}", "unit", true);

    for (int i = 0; i < app->buffer_count; i++)
        if (app->buffers[i].role == ROLE_RESULT)
            record_each_scalar(&app->buffers[i].element, add_field, fields);
    return fields;
}

static bool holds_results(const struct sheet *sheet, const json_t *fields)
{
    bool has_unit = false, has_field = json_object_size(fields) == 1;

    for (int i = 0; i < sheet->names->filled_count; i++) {
        const char *name = table_row_cell(sheet->names, i);

        has_unit |= text_equal(name, "unit");
        has_field |= !text_equal(name, "unit") && json_has(fields, name);
    }
    return sheet->json.is_results || (has_unit && has_field);
}

static struct table_column pass_over(struct table_header *header, const char *name)
{
    if (header->passed_over.size < MOST_LISTED_BYTES)
        text_add_item(&header->passed_over, word_printf("%.60s", name).text);
    else if (header->passed_over.bytes[header->passed_over.size - 1] != '.')
        text_add_item(&header->passed_over, "...");
    return (struct table_column){USE_PASSED_OVER, -1};
}

/* What --follow and --failed print has these around a result's columns. */
static void pass_over_event(struct table_header *header, const struct table_row *names)
{
    static const char *const words[] = {"event", "cursor", "reason"};
    const int places[] = {0, 1, header->count - 1};

    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (!label_is_feed_column(table_row_cell(names, places[i]), words[i]))
            return;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (header->columns[places[i]].use == USE_NONE)
            header->columns[places[i]] = pass_over(header, table_row_cell(names, places[i]));
}

static void find_missing(struct table_header *header, const struct grid *grid)
{
    int count = 0;

    for (const char *const *name = header->names; *name; name++) {
        const struct table_column wanted = column_of(header->app, *name);
        bool is_given = grid_gives(grid, *name);

        for (int i = 0; i < header->count; i++)
            is_given |=
                header->columns[i].use == wanted.use && header->columns[i].index == wanted.index;
        if (!is_given)
            header->missing[count++] = *name;
    }
}

/* For a column that neither the app nor a flag names. If it could be a parameter under another
 * name, to pass over it would run that parameter's default. */
static bool settle_unknown(struct table_header *header, const char *name, int place,
                           bool has_values, const json_t *fields, struct error *err)
{
    struct table_column *column = &header->columns[place];

    /* pandas and R write their index so, and pandas calls it this once it has read it back. */
    if ((!name[0] && place == 0) || text_starts_with(name, "Unnamed: ") || text_equal(name, "#"))
        *column = pass_over(header, name[0] ? name : "the unnamed first one");
    else if (json_has(fields, name))
        *column = pass_over(header, name);
    if (!name[0] || column->use != USE_NONE)
        return true;
    const struct guess guess = guess_among(header->missing, name);
    if (header->is_results && !guess.name) {
        *column = (struct table_column){USE_LABEL, (int)json_array_size(header->label_names)};
        json_array_append_new(header->label_names, json_printable(name));
        return true;
    }
    if (!guess.name && (!header->missing[0] || !has_values)) {
        *column = pass_over(header, name);
        header->has_strangers = true;
        return true;
    }
    error_record(err, ERR_INVALID, "the column \"%.60s\" is unknown", name);
    guess_append(guess, err);
    table_header_append_names(header, err);
    error_append(err, ". --label COLUMN keeps another with the results, and --ignore COLUMN passes "
                      "over it");
    return false;
}

static bool check_first_of_its_kind(const struct table_header *header, const struct sheet *sheet,
                                    int place, struct error *err)
{
    const struct table_column *column = &header->columns[place];

    for (int i = 0; column->use != USE_NONE && column->use != USE_PASSED_OVER && i < place; i++)
        if (header->columns[i].use == column->use && header->columns[i].index == column->index)
            return error_set(err, ERR_INVALID, "\"%.60s\" repeats column %d, \"%.60s\"",
                             table_row_cell(sheet->names, place), i + 1,
                             table_row_cell(sheet->names, i));
    return true;
}

static bool check_flag(const struct table_header *header, const struct sheet *sheet,
                       enum column_use use, struct error *err)
{
    const char *const *names =
        use == USE_LABEL ? header->choices->labels : header->choices->ignored;

    for (int i = 0; names[i]; i++) {
        struct guess guess = {.typed = names[i]};
        bool is_there = false;

        for (int k = 0; k < header->count; k++)
            is_there |= header->columns[k].use == use && header->columns[k].index == i;
        if (is_there)
            continue;
        for (int k = 0; k < header->count; k++)
            guess_offer(&guess, table_row_cell(sheet->names, k));
        error_record(err, ERR_INVALID, "it has no column \"%.60s\" for --%s", names[i],
                     use == USE_LABEL ? "label" : "ignore");
        return guess_append(guess, err);
    }
    return true;
}

bool table_header_read(struct table_header *header, const struct sheet *sheet,
                       const struct grid *grid, const bool *has_values, struct error *err)
{
    json_t *fields = result_columns(header->app);

    header->count = sheet->is_json ? sheet->names->count : sheet->names->filled_count;
    header->is_results = holds_results(sheet, fields);
    for (const char *const *label = header->choices->labels; *label; label++)
        json_array_append_new(header->label_names, json_printable(*label));
    for (int i = 0; i < header->count; i++)
        header->columns[i] = find_column(header, table_row_cell(sheet->names, i));
    pass_over_event(header, sheet->names);
    find_missing(header, grid);
    bool ok = label_check_names(header->app, header->label_names, err) &&
              check_flag(header, sheet, USE_LABEL, err) &&
              check_flag(header, sheet, USE_PASSED_OVER, err);
    for (int i = 0; ok && i < header->count; i++)
        ok = (header->columns[i].use == USE_NONE
                  ? settle_unknown(header, table_row_cell(sheet->names, i), i, has_values[i],
                                   fields, err)
                  : check_first_of_its_kind(header, sheet, i, err)) ||
             sheet_blame_header(sheet, i, err);
    json_decref(fields);
    return ok && label_check_names(header->app, header->label_names, err);
}
