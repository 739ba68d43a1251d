#include "workunits/table_units.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

static bool take_columns(struct table_units *table, json_t *columns, struct error *err)
{
    const struct app *app = table->grid->app;

    for (int i = 0; i < table->header.count; i++) {
        const struct table_column *column = &table->header.columns[i];

        if (column->use != USE_PARAM && column->use != USE_INPUT)
            continue;
        const char *name = column->use == USE_PARAM ? app->params[column->index].name
                                                    : app->buffers[column->index].name;
        if (grid_gives(table->grid, name)) {
            error_record(
                err, ERR_INVALID,
                "%s is given both by this column and by a flag: leave out the flag, or add "
                "--ignore \"%.60s\"",
                name, table_row_cell(table->sheet.names, i));
            return sheet_blame_header(&table->sheet, i, err);
        }
        table->style.shown |= column->use == USE_PARAM ? table->survey.marks[i] : 0;
        json_array_append_new(columns, json_string(name));
    }
    return true;
}

static void note(json_t *notes, const struct table_units *table, const char *before,
                 const char *what, const char *after)
{
    struct text text = {0};

    text_printf(&text, "%s: %s%s%s.", table->name, before, what, after);
    json_array_append_new(notes, json_printable(text.bytes));
    text_free(&text);
}

static void add_notes(const struct table_units *table, json_t *notes)
{
    const struct sheet *sheet = &table->sheet;
    const struct table_header *header = &table->header;
    const struct table_survey *survey = &table->survey;
    struct text labels = {0};
    size_t chosen_count = 0;

    if (sheet->text.foreign_line)
        note(notes, table, word_printf("line %" PRId64, sheet->text.foreign_line).text,
             " is not UTF-8, and is read as Windows-1252", " (--encoding names another)");
    if (sheet->header.title_count)
        note(notes, table, "passed over ", word_count(sheet->header.title_count, "line").text,
             word_printf(" above the header, which is line %" PRId64, sheet->header.line).text);
    if (sheet->comment_count)
        note(notes, table, "passed over ", word_count(sheet->comment_count, "comment").text,
             " among the rows");
    if (sheet->empty_count)
        note(notes, table, "passed over ", word_count(sheet->empty_count, "row").text,
             " whose cells are all empty");
    if (survey->bare_count && survey->bare_count < survey->row_count && !header->is_results)
        note(notes, table, word_count(survey->bare_count, "row").text,
             " with no value will run the defaults, first at ", survey->first_bare.text);
    if (header->passed_over.size)
        note(notes, table, "passed over these columns: ", header->passed_over.bytes,
             header->has_strangers ? " (--label COLUMN keeps one with the results)" : "");
    while (header->choices->labels[chosen_count])
        chosen_count++;
    for (size_t i = chosen_count; i < json_array_size(header->label_names); i++)
        text_add_item(&labels, json_string_value(json_array_get(header->label_names, i)));
    if (labels.size)
        note(notes, table, "it holds results, so these columns stay labels: ", labels.bytes, "");
    if (!table->style.told && table->style.shown == MARK_COMMA)
        note(notes, table, "its numbers have decimal commas", "", "");
    text_free(&labels);
}

static bool open_sheet(struct table_units *table, const char *path, struct error *err)
{
    if (sheet_open(path, table->header.choices->encoding, table_header_score, &table->header,
                   &table->sheet, err))
        return true;
    if (err->code != ERR_USAGE)
        return false;
    table_header_append_names(&table->header, err);
    return error_recode(err, ERR_INVALID);
}

bool table_units_open(const char *path, const struct table_choices *choices, struct grid *grid,
                      json_t *columns, json_t *notes, struct table_units *table, struct error *err)
{
    /* A shell's <(...) is no more in a folder than stdin is. */
    const bool is_in_folder =
        strchr(path, '/') && !text_starts_with(path, "/dev/fd/") && !text_equal(path, "/dev/stdin");
    struct table_survey *survey = &table->survey;

    *table =
        (struct table_units){text_equal(path, "-") ? "stdin" : path,
                             is_in_folder ? path_parent(path) : (struct path){""}, grid,
                             .style.told = choices->decimal_mark, .file_places = json_object()};
    table_header_start(grid->app, choices, &table->header);
    if (!open_sheet(table, path, err) ||
        !table_survey_take(survey, &table->sheet, &table->header, err) ||
        !table_header_read(&table->header, &table->sheet, grid, survey->has_values, err) ||
        !take_columns(table, columns, err) ||
        (!table->header.is_results && !table_survey_check(survey, err)))
        return error_prefix(err, "%s", table->name);
    table->style.separator = (char)(table->sheet.is_json ? ',' : table->sheet.header.separator);
    add_notes(table, notes);
    return table_units_rewind(table, err);
}

static bool refuse_number(const struct table_units *table, const struct param *param,
                          const char *cell, enum number_verdict verdict, struct error *err)
{
    error_record(err, ERR_INVALID, "%s is \"%.60s\"", param->name, cell);
    if (verdict != NUMBER_UNFIT)
        number_explain(cell, verdict, err);
    else if (param->type == SCALAR_BOOL)
        error_append(err, ", but %s takes true or false", table->grid->app->name);
    else
        error_append(err, ", but %s takes %s from %s to %s", table->grid->app->name,
                     scalar_is_real(param->type) ? "a number" : "a whole number",
                     value_format(param->least, param->type).text,
                     value_format(param->greatest, param->type).text);
    if (param->has_preset && (text_equal(cell, "NA") || strcasecmp(cell, "NaN") == 0))
        error_append(err, " (for the default, leave the cell empty)");
    const unsigned mark = table->style.told ? table->style.told : table->style.shown;
    if (verdict == NUMBER_AMBIGUOUS)
        error_append(err, ": say which, with --decimal point or --decimal comma");
    else if (verdict == NUMBER_UNFIT && number_is_written(cell) &&
             ((mark == MARK_POINT && strchr(cell, ',')) ||
              (mark == MARK_COMMA && strchr(cell, '.'))))
        error_append(err, " (the table's decimal mark is a %s)",
                     mark == MARK_POINT ? "point" : "comma");
    return false;
}

static bool read_param(struct table_units *table, int place, json_t **value, struct error *err)
{
    const struct app *app = table->grid->app;
    const struct param *param = &app->params[table->header.columns[place].index];
    const char *cell = table_row_cell(table->sheet.row, place);
    struct number number;

    if (!cell[0]) {
        *value = param->has_preset ? json_from_value(param->preset, param->type) : NULL;
        return *value ||
               error_set(err, ERR_INVALID, "%s is empty, and has no default", param->name);
    }
    number_read(cell, table->sheet.row->cells[place].is_typed,
                &(struct number_range){param->type, param->least, param->greatest}, &table->style,
                &number);
    if (number.verdict != NUMBER_GOOD)
        return refuse_number(table, param, cell, number.verdict, err);
    /* As text, it is read just as the value of a flag is. */
    *value = json_string(number.plain);
    return true;
}

/* The CSV of results has an apostrophe wherever a spreadsheet might see a formula begin. */
static const char *text_of(struct table_units *table, int place)
{
    const char *cell = table_row_cell(table->sheet.row, place);

    if (!table->header.is_results || table->sheet.is_json)
        return cell;
    text_clear(&table->unguarded);
    for (const char *at = cell; *at; at++) {
        const char next = at[1 + (*at == '\'' ? strspn(at + 1, at == cell ? " \t\n" : "\"") : 0)];

        if (*at != '\'' || (at > cell && !strchr(";\n", at[-1])) || !next || !strchr("=+-@", next))
            text_add(&table->unguarded, at, 1);
    }
    return text_string(&table->unguarded);
}

static struct path path_of(const struct table_units *table, const char *cell)
{
    const struct path path = cell[0] == '/' || !table->folder.text[0]
                                 ? path_printf("%s", cell)
                                 : path_join(table->folder.text, cell);
    struct path from_windows = path;

    for (char *at = from_windows.text; (at = strchr(at, '\\'));)
        *at = '/';
    return file_exists(path.text) || !file_exists(from_windows.text) ? path : from_windows;
}

static bool read_input(struct table_units *table, int place, json_t **value, struct error *err)
{
    struct grid *grid = table->grid;
    const int buffer = table->header.columns[place].index;
    const char *cell = text_of(table, place);
    const struct path key = path_printf("%d %s", buffer, cell);

    if (!cell[0])
        return error_set(err, ERR_INVALID, "%s is empty, but must name a file",
                         grid->app->buffers[buffer].name);
    const json_t *known = json_object_get(table->file_places, key.text);
    const int file = known ? (int)json_integer_value(known) : grid->file_count;
    if (!known && !grid_add_file(grid, buffer, path_of(table, cell).text, cell, err))
        return false;
    if (!known)
        json_object_set_new(table->file_places, key.text, json_integer(file));
    table->files[table->input_count++] = file;
    *value = json_incref(grid->files[file].entry);
    return true;
}

/* A cell too many or too few shifts the others into the wrong columns. */
static bool check_width(const struct table_units *table, struct error *err)
{
    const struct table_row *row = table->sheet.row;
    const int width = table->header.count;
    /* With empty ones at its end. */
    const int widest = GREATER(table->survey.narrowest, table->sheet.names->count);

    if (table->sheet.is_json ||
        (row->filled_count <= width && row->count >= width && row->count <= widest))
        return true;
    error_record(
        err, ERR_INVALID, "it has %s, but the header names %d",
        word_count(row->filled_count > width ? row->filled_count : row->count, "cell").text, width);
    if (row->count > width && table->style.separator == ',')
        error_append(err, " (a cell with a comma in it, such as 1,000, needs quotes)");
    if (table->survey.narrowest == width + 1)
        error_append(err, "; if each row begins with its name, leave those out (in R, with "
                          "row.names = FALSE)");
    return sheet_blame_row(&table->sheet, LESSER(row->count, width), err);
}

static bool read_cell(struct table_units *table, int place, json_t *values, json_t **labels,
                      struct error *err)
{
    const struct table_column *column = &table->header.columns[place];
    const char *cell = table_row_cell(table->sheet.row, place);
    json_t *value = NULL;

    if (column->use == USE_PASSED_OVER)
        return true;
    if (column->use == USE_NONE)
        return !cell[0] ||
               error_set(err, ERR_INVALID, "\"%.60s\" is in a column that has no name", cell);
    if (column->use == USE_LABEL)
        return label_from_text(
            json_string_value(json_array_get(table->header.label_names, (size_t)column->index)),
            text_of(table, place), &labels[column->index], err);
    const bool ok = column->use == USE_PARAM ? read_param(table, place, &value, err)
                                             : read_input(table, place, &value, err);
    json_array_append_new(values, value);
    return ok;
}

bool table_units_skip(struct table_units *table, struct error *err)
{
    bool has_row;

    return (sheet_next(&table->sheet, &has_row, err) &&
            (has_row || error_set(err, ERR_SYSTEM, "its temporary copy was cut short"))) ||
           error_prefix(err, "%s", table->name);
}

bool table_units_next(struct table_units *table, json_t *values, struct error *err)
{
    json_t *labels[LABELS_MOST] = {0};

    if (!table_units_skip(table, err))
        return false;
    bool ok = check_width(table, err);
    table->input_count = 0;
    for (int i = 0; ok && i < table->header.count; i++)
        ok = read_cell(table, i, values, labels, err) || sheet_blame_row(&table->sheet, i, err);
    for (size_t i = 0; i < json_array_size(table->header.label_names); i++)
        json_array_append_new(values, labels[i]);
    return ok || error_prefix(err, "%s", table->name);
}

bool table_units_rewind(struct table_units *table, struct error *err)
{
    return sheet_rewind(&table->sheet, err) || error_prefix(err, "%s", table->name);
}

bool table_units_blame(const struct table_units *table, struct error *err)
{
    sheet_blame_row(&table->sheet, -1, err);
    return error_prefix(err, "%s", table->name);
}

void table_units_close(struct table_units *table)
{
    sheet_close(&table->sheet);
    table_header_free(&table->header);
    json_decref(table->file_places);
    text_free(&table->unguarded);
}
