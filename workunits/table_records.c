#include "workunits/table_records.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/number.h"
#include "common/spelling.h"
#include "workunits/table_csv.h"

#define BLANKS " \t\f"
#define MOST_SHOWN 32 /* fields, or cells, that a message looks at */

/* One of the record's scalars. */
struct column {
    char *name;
    struct number_range range;
    size_t offset;
    int cell; /* its place in a row */
};

struct reader {
    struct column *columns;
    int column_count;
    struct table_csv csv;
    struct csv_header header; /* where it has all the fields' names */
    int width;                /* the cells in a row */
    struct csv_place first_row;
    struct number_style style;
};

static void add_column(void *context, const char *path, enum scalar type, size_t offset)
{
    struct reader *reader = context;

    reader->columns = memory_grow(reader->columns, reader->column_count, sizeof *reader->columns);
    reader->columns[reader->column_count] =
        (struct column){string_copy(path),
                        {type, scalar_least(type), scalar_greatest(type)},
                        offset,
                        reader->column_count};
    reader->column_count++;
}

static bool splits_to_width(struct reader *reader, const char *line, char separator)
{
    const struct table_row *row = &reader->csv.row;

    reader->style.separator = separator;
    return table_csv_try_split(&reader->csv, line, separator) && row->count >= reader->width &&
           row->filled_count <= reader->width && row->filled_count >= reader->column_count;
}

/* Whether tabs only line up cells that commas separate. */
static bool is_aligned(const char *line)
{
    return strstr(line, ",\t") || strstr(line, "\t,");
}

/* A line has one kind of separator, so that "1,5;2,5" and "1,5 2,5" never pass for four numbers.
 * Programs write these files, and need not use the header's. */
static char separator_of(struct reader *reader, const char *line)
{
    if (strchr(line, ';'))
        return ';';
    if (!strchr(line, ','))
        return SEPARATOR_BLANKS;

    return (char)(strchr(line, '\t') && !is_aligned(line) && splits_to_width(reader, line, '\t')
                      ? '\t'
                      : ',');
}

static bool split_line(struct reader *reader, struct error *err)
{
    struct table_csv *csv = &reader->csv;

    if (reader->header.separator == '\t' && is_aligned(csv->line) &&
        splits_to_width(reader, csv->line, ','))
        return true;
    if (reader->header.line && reader->header.separator != SEPARATOR_BLANKS &&
        splits_to_width(reader, csv->line, reader->header.separator))
        return true;
    const char separator = separator_of(reader, csv->line);
    reader->style.separator = separator;
    return table_csv_split(csv, separator, err);
}

/* What a spreadsheet writes for a failed formula must not hide its row. */
static char *find_comment(char *line)
{
    static const char *const failures[] = {"#N/A",   "#DIV/0!", "#VALUE!", "#REF!",  "#NUM!",
                                           "#NAME?", "#NULL!",  "#NV",     "#WERT!", "#BEZUG!"};
    char *mark = strpbrk(line, "#\"");

    while (mark && *mark == '"') {
        char *closing = strchr(mark + 1, '"');

        mark = strpbrk(closing ? closing + 1 : mark + 1, "#\"");
    }
    for (size_t i = 0; mark && i < COUNT_OF(failures); i++)
        if (text_starts_with(mark, failures[i]) &&
            !isalpha((unsigned char)mark[strlen(failures[i])]))
            return NULL;
    return mark;
}

/* Leaves no cells at the table's end. The last comment on the way is kept, if `comment` is given.
 */
static bool next_row(struct reader *reader, struct text *comment, struct error *err)
{
    struct table_csv *csv = &reader->csv;

    table_row_clear(&csv->row);
    while (!csv->row.filled_count) {
        if (!table_csv_next_line(csv, err))
            return false;
        if (!csv->line)
            return true;
        char *line = csv->line + strspn(csv->line, BLANKS), *mark = find_comment(line);
        if (mark == line || line[0] == '%' || text_starts_with(line, "//") ||
            text_starts_with(line, "sep=")) {
            if (comment) {
                text_clear(comment);
                text_add_string(comment, line + strspn(line, "#%/"));
            }
            continue;
        }
        if (mark)
            *mark = '\0';
        if (!split_line(reader, err))
            return false;
    }
    return true;
}

static bool is_header(const struct table_row *row)
{
    struct value unused;
    char *end;

    for (int i = 0; i < row->filled_count; i++) {
        const char *cell = table_row_cell(row, i);

        strtod(cell, &end);
        if (value_parse(cell, SCALAR_BOOL, &unused) || number_is_written(cell) ||
            (end > cell && (!*end || !isalpha((unsigned char)cell[0]))))
            return false;
    }
    return row->filled_count > 0;
}

/* The same for all names that spelling_alike would match: a record may have thousands. */
static const char *key_of(struct text *key, const char *name, bool keeps_separators)
{
    text_clear(key);
    for (; *name; name++)
        if (keeps_separators || !strchr(" \t_-", *name))
            text_add(key, &(char){(char)tolower((unsigned char)*name)}, 1);
    return text_string(key);
}

static void note_cell(json_t *places, const char *key, int place)
{
    json_object_set_new(places, key, json_integer(json_has(places, key) ? -1 : place));
}

/* Gives each column the cell that has its name, or -1. Spelling counts only between names that
 * differ in nothing else. Returns a column that has no cell of its own, or NULL. */
static const struct column *find_cells(struct reader *reader, const struct table_row *row)
{
    json_t *exact = json_object(), *caseless = json_object(), *loose = json_object();
    bool *is_taken = memory_new((size_t)row->count + 1, sizeof *is_taken);
    const struct column *missing = NULL;
    struct text key = {0};

    for (int i = 0; i < row->filled_count; i++) {
        note_cell(exact, table_row_cell(row, i), i);
        note_cell(caseless, key_of(&key, table_row_cell(row, i), true), i);
        note_cell(loose, key_of(&key, table_row_cell(row, i), false), i);
    }
    for (struct column *at = reader->columns; at < reader->columns + reader->column_count; at++) {
        const json_t *place = json_object_get(exact, at->name);

        place = place ? place : json_object_get(caseless, key_of(&key, at->name, true));
        place = place ? place : json_object_get(loose, key_of(&key, at->name, false));
        at->cell = place ? (int)json_integer_value(place) : -1;
        if (!missing && (at->cell < 0 || is_taken[at->cell]))
            missing = at;
        is_taken[at->cell < 0 ? row->count : at->cell] = true;
    }
    json_decref(exact);
    json_decref(caseless);
    json_decref(loose);
    text_free(&key);
    free(is_taken);
    return missing;
}

/* Returns whether that agrees with each name that was found. */
static bool take_in_order(struct reader *reader)
{
    bool agrees = true;

    for (int i = 0; i < reader->column_count; i++) {
        agrees &= reader->columns[i].cell < 0 || reader->columns[i].cell == i;
        reader->columns[i].cell = i;
    }
    reader->width = reader->column_count;
    return agrees;
}

static bool append_fields(const struct reader *reader, struct error *err)
{
    for (int i = 0; i < LESSER(reader->column_count, MOST_SHOWN); i++)
        error_append(err, "%s%s", i ? ", " : "; the fields are ", reader->columns[i].name);
    return false;
}

/* A line with a comment in it, or with runs of tabs, is left to the rules for any other line. */
static int score_header(void *context, const struct table_row *row, bool is_comment)
{
    struct reader *reader = context;

    if (is_comment || row->filled_count < reader->column_count || !is_header(row))
        return 0;
    for (int i = 0; i < row->filled_count; i++) {
        const char *cell = table_row_cell(row, i);

        if (strchr(cell, '#') || cell[0] == '%' || cell[0] == '/' || (i > 0 && !cell[0]))
            return 0;
    }
    return find_cells(reader, row) ? 0 : 4;
}

/* Takes the latest row for the header. It may have other names, if it has one for each field. */
static bool read_header(struct reader *reader, int64_t *guessed_header, struct error *err)
{
    const struct table_row *row = &reader->csv.row;
    const struct column *missing = find_cells(reader, row);

    reader->width = row->filled_count;
    reader->first_row = reader->csv.next;
    if (!missing)
        return true;
    *guessed_header = row->line;
    if (take_in_order(reader) && row->filled_count == reader->column_count)
        return true;
    struct guess guess = {.typed = missing->name};
    for (int i = 0; i < LESSER(row->filled_count, MOST_SHOWN); i++)
        guess_offer(&guess, table_row_cell(row, i));
    error_record(err, ERR_INVALID,
                 "line %" PRId64 ": as the header, it must have one column called %s", row->line,
                 missing->name);
    if (guess.name && guess.distance && guess.distance < (int)strlen(missing->name) / 2)
        error_append(err, " (is that \"%.60s\"?)", guess.name);
    else
        error_append(err, " (a title needs a # before it)");
    return append_fields(reader, err);
}

/* numpy.savetxt puts the header in a comment. */
static void try_comment_as_header(struct reader *reader, const char *comment)
{
    const int row_width = reader->csv.row.filled_count;

    table_csv_try_split(&reader->csv, comment, separator_of(reader, comment));
    reader->width = reader->csv.row.filled_count;
    if (reader->width != row_width || find_cells(reader, &reader->csv.row))
        take_in_order(reader);
}

/* A tab before the header is over a column of row numbers, or else only indents it. */
static bool drop_indent(struct reader *reader, struct error *err)
{
    const struct table_row *row = &reader->csv.row;

    if (reader->header.separator != '\t' || table_row_cell(row, 0)[0])
        return true;
    if (!next_row(reader, NULL, err))
        return false;
    if (row->count >= reader->width && table_row_cell(row, 0)[0])
        return true;
    reader->header.separator = SEPARATOR_BLANKS;
    reader->width--;
    for (int i = 0; i < reader->column_count; i++)
        reader->columns[i].cell--;
    return true;
}

static bool find_header(struct reader *reader, int64_t *guessed_header, struct error *err)
{
    struct text comment = {0};

    if (!table_csv_find_header(&reader->csv, score_header, reader, &reader->header, err))
        return false;
    if (reader->header.line)
        return read_header(reader, guessed_header, err) && drop_indent(reader, err);
    for (int i = 0; i < reader->column_count; i++)
        reader->columns[i].cell = i;
    reader->width = reader->column_count;
    reader->first_row = reader->csv.next;
    bool ok = next_row(reader, &comment, err);
    if (ok && is_header(&reader->csv.row))
        ok = read_header(reader, guessed_header, err);
    else if (ok && comment.size)
        try_comment_as_header(reader, comment.bytes);
    text_free(&comment);
    return ok;
}

/* Looks for signs of the decimal mark. */
static bool survey_numbers(struct reader *reader, struct error *err)
{
    const struct table_row *row = &reader->csv.row;

    if (!table_csv_go_to(&reader->csv, reader->first_row, err))
        return false;
    while (next_row(reader, NULL, err)) {
        if (!row->filled_count)
            return true;
        for (int i = 0; i < reader->column_count; i++) {
            const char *cell = table_row_cell(row, reader->columns[i].cell);

            if (!(reader->style.shown & MARK_POINT) || strchr(cell, ','))
                reader->style.shown |= number_shows(cell);
        }
    }
    return false;
}

static bool read_cell(struct reader *reader, const struct column *column, unsigned char *record,
                      struct error *err)
{
    const char *cell = table_row_cell(&reader->csv.row, column->cell);
    const enum scalar type = column->range.type;
    struct number number;

    number_read(cell, false, &column->range, &reader->style, &number);
    if (number.verdict == NUMBER_GOOD) {
        scalar_store(type, number.value, record + column->offset);
        return true;
    }
    error_record(err, ERR_INVALID, "line %" PRId64 ", column %d: %s is \"%.60s\"",
                 reader->csv.row.line, column->cell + 1, column->name, cell);
    if (number.verdict == NUMBER_UNFIT)
        error_append(err, ", but must be %s that fits the type %s",
                     scalar_is_real(type) ? "a finite number" : "a whole number",
                     scalar_names[type]);
    else
        number_explain(cell, number.verdict, err);
    if (number.verdict == NUMBER_AMBIGUOUS)
        error_append(err, ": write the table with decimal points, and no marks between thousands");
    return false;
}

static bool read_row(struct reader *reader, unsigned char *record, struct error *err)
{
    const struct table_row *row = &reader->csv.row;

    /* The header may have named a column that is empty here. */
    if (row->count < reader->width || row->filled_count > reader->width) {
        error_record(err, ERR_INVALID, "line %" PRId64 ": it has %s, but must have %d", row->line,
                     word_count(row->filled_count, "value").text, reader->width);
        return append_fields(reader, err);
    }
    for (int i = 0; i < reader->column_count; i++)
        if (!read_cell(reader, &reader->columns[i], record, err))
            return false;
    return true;
}

static bool read_rows(struct reader *reader, size_t size, table_sink *sink, void *context,
                      struct error *err)
{
    unsigned char *record = memory_new(size, 1);
    int64_t count = 0;
    bool ok = table_csv_go_to(&reader->csv, reader->first_row, err) && next_row(reader, NULL, err);

    for (; ok && reader->csv.row.filled_count; count++)
        ok = read_row(reader, record, err) && sink(context, record, size, err) &&
             next_row(reader, NULL, err);
    free(record);
    return ok && (count || error_set(err, ERR_INVALID, "the table has no rows"));
}

bool table_records_read(int fd, const struct field *record, table_sink *sink, void *context,
                        int64_t *guessed_header, struct error *err)
{
    struct reader reader = {.style.is_lenient = true};
    struct table_text text;

    record_each_scalar(record, add_column, &reader);
    /* A byte of Windows-1252 may take three. */
    const bool ok = table_text_open(fd, NULL, 3 * RECORDS_MAX_BYTES, &text, err) &&
                    table_csv_open(&text, &reader.csv, err) &&
                    find_header(&reader, guessed_header, err) &&
                    (!text.has_commas || survey_numbers(&reader, err)) &&
                    read_rows(&reader, record->size_bytes, sink, context, err);
    for (int i = 0; i < reader.column_count; i++)
        free(reader.columns[i].name);
    free(reader.columns);
    table_csv_close(&reader.csv);
    table_text_close(&text);
    return ok;
}
