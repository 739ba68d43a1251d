#include "workunits/table.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\f"
#define MAX_CELLS (2 * (int)RECORD_MAX_BYTES)

/* One of the record's scalars. */
struct column {
    char *name;
    enum scalar type;
    size_t offset;
    int cell; /* its place in a row */
};

struct reader {
    struct column *columns;
    int column_count;
    int width; /* the cells in a row, once that is known */
    char **cells;
    int cell_count;
    char *comment; /* the last before the rows, which may be their header */
    bool has_rows, has_header;
};

static void add_column(void *context, const char *path, enum scalar type, size_t offset)
{
    struct reader *reader = context;

    reader->columns = memory_grow(reader->columns, reader->column_count, sizeof *reader->columns);
    reader->columns[reader->column_count] =
        (struct column){string_copy(path), type, offset, reader->column_count};
    reader->column_count++;
}

static char *bare(char *cell)
{
    cell += strspn(cell, BLANKS);
    size_t size = strlen(cell);
    while (size > 0 && strchr(BLANKS, cell[size - 1]))
        cell[--size] = '\0';
    if (size < 2 || cell[0] != '"' || cell[size - 1] != '"')
        return cell;
    cell[size - 1] = '\0';
    return cell + 1;
}

/* A line has one kind of separator, so that "1,5;2,5" and "1,5 2,5" never pass for four numbers. */
static void split(struct reader *reader, char *line)
{
    const char *marks = strchr(line, ';') ? ";" : strchr(line, ',') ? "," : BLANKS;
    const bool at_blanks = marks[1];

    for (reader->cell_count = 0; line && reader->cell_count < MAX_CELLS;) {
        char *cell = line + strspn(line, BLANKS);
        char *closing = cell[0] == '"' ? strchr(cell + 1, '"') : NULL;

        line = strpbrk(closing ? closing : cell, marks);
        if (line)
            *line++ = '\0';
        if (cell[0] || !at_blanks)
            reader->cells[reader->cell_count++] = bare(cell);
    }
    const int written_count = reader->cell_count;
    while (reader->cell_count > 0 && !reader->cells[reader->cell_count - 1][0])
        reader->cell_count--;
    /* The header may have named a column that is empty here. */
    if (reader->has_header && reader->cell_count > 0)
        reader->cell_count = GREATER(reader->cell_count, LESSER(written_count, reader->width));
}

static bool is_header(const struct reader *reader)
{
    struct value unused;
    char *end;

    for (int i = 0; i < reader->cell_count; i++) {
        const char *cell = reader->cells[i];

        strtod(cell, &end);
        if (value_parse(cell, SCALAR_BOOL, &unused) ||
            (end > cell && (!*end || !isalpha((unsigned char)cell[0]))))
            return false;
    }
    return true;
}

static const char *in_lower_case(struct text *text, const char *name)
{
    text_clear(text);
    for (; *name; name++)
        text_add(text, &(char){(char)tolower((unsigned char)*name)}, 1);
    return text_string(text);
}

/* Gives each column the cell that has its name, or -1. Case counts only between names that differ
 * in nothing else. Returns a column that has no cell of its own, or NULL. */
static const struct column *find_cells(struct reader *reader)
{
    json_t *exact = json_object(), *loose = json_object();
    bool *is_taken = memory_new((size_t)reader->cell_count + 1, sizeof *is_taken);
    const struct column *missing = NULL;
    struct text lower = {0};

    for (int i = 0; i < reader->cell_count; i++) {
        const char *name = reader->cells[i], *key = in_lower_case(&lower, name);

        json_object_set_new(exact, name, json_integer(json_has(exact, name) ? -1 : i));
        json_object_set_new(loose, key, json_integer(json_has(loose, key) ? -1 : i));
    }
    for (struct column *at = reader->columns; at < reader->columns + reader->column_count; at++) {
        const json_t *place = json_object_get(exact, at->name);

        place = place ? place : json_object_get(loose, in_lower_case(&lower, at->name));
        at->cell = place ? (int)json_integer_value(place) : -1;
        if (!missing && (at->cell < 0 || is_taken[at->cell]))
            missing = at;
        is_taken[at->cell < 0 ? reader->cell_count : at->cell] = true;
    }
    json_decref(exact);
    json_decref(loose);
    text_free(&lower);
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
    for (int i = 0; i < LESSER(reader->column_count, 32); i++)
        error_append(err, "%s%s", i ? ", " : "; the fields are ", reader->columns[i].name);
    return false;
}

static bool read_header(struct reader *reader, bool *is_guess, struct error *err)
{
    const struct column *missing = find_cells(reader);

    reader->has_header = true;
    reader->width = reader->cell_count;
    *is_guess = missing;
    if (!missing || (take_in_order(reader) && reader->cell_count == reader->column_count))
        return true;
    error_record(err, ERR_INVALID,
                 "as the header, it must have one column called %s (a title needs a # before it)",
                 missing->name);
    return append_fields(reader, err);
}

/* numpy.savetxt puts the header in a comment. */
static void try_comment_as_header(struct reader *reader, int row_width)
{
    split(reader, reader->comment);
    reader->width = reader->cell_count;
    if (reader->cell_count != row_width || find_cells(reader))
        take_in_order(reader);
}

static bool read_cell(const char *cell, const struct column *column, unsigned char *record,
                      struct error *err)
{
    struct word number = word_printf("%s", cell);
    char *fortran_exponent = strpbrk(number.text, "dD");
    const bool is_real = scalar_is_real(column->type);
    struct value value, wide;

    if (fortran_exponent && !strpbrk(cell, "xX"))
        *fortran_exponent = 'e';
    /* What is too small for an f32 becomes 0, as it does everywhere else. */
    if (strlen(cell) < sizeof number.text &&
        (value_parse(number.text, column->type, &value) ||
         (is_real && value_parse(number.text, SCALAR_F64, &wide) &&
          value_convert(wide, column->type, &value)))) {
        scalar_store(column->type, value, record + column->offset);
        return true;
    }
    return error_set(err, ERR_INVALID, "%s is \"%.60s\", but must be %s that fits the type %s%s",
                     column->name, cell, is_real ? "a finite number" : "a whole number",
                     scalar_names[column->type], strchr(cell, ',') ? ", with no comma in it" : "");
}

static bool read_row(struct reader *reader, unsigned char *record, struct error *err)
{
    if (reader->cell_count != reader->width) {
        error_record(err, ERR_INVALID, "it has %s, but must have %d",
                     word_count(reader->cell_count, "value").text, reader->width);
        return append_fields(reader, err);
    }
    for (int i = 0; i < reader->column_count; i++)
        if (!read_cell(reader->cells[reader->columns[i].cell], &reader->columns[i], record, err))
            return false;
    return true;
}

/* What a spreadsheet writes for a failed formula must not hide its row. */
static char *find_comment(char *line)
{
    static const char *const failures[] = {"#N/A",  "#DIV/0!", "#VALUE!",
                                           "#REF!", "#NUM!",   "#NAME?"};
    char *mark = strchr(line, '#');

    for (size_t i = 0; mark && i < COUNT_OF(failures); i++)
        if (text_starts_with(mark, failures[i]))
            return NULL;
    return mark;
}

/* Leaves the line's cells in the reader. It has none if it is not a row. */
static bool read_line(struct reader *reader, char *line, bool *is_guess, struct error *err)
{
    line += strspn(line, BLANKS);
    char *comment = find_comment(line);
    reader->cell_count = 0;
    if (comment == line || line[0] == '%' || text_starts_with(line, "//") ||
        text_starts_with(line, "sep=")) {
        reader->comment = line + strspn(line, "#%/");
        return true;
    }
    if (comment)
        *comment = '\0';
    if (reader->has_rows || reader->has_header) {
        split(reader, line);
        return true;
    }
    char *copy = string_copy(line);
    bool ok = true;
    split(reader, copy);
    if (reader->cell_count && is_header(reader)) {
        ok = read_header(reader, is_guess, err);
        line[0] = '\0';
    } else if (reader->cell_count && reader->comment) {
        try_comment_as_header(reader, reader->cell_count);
    }
    split(reader, line);
    free(copy);
    return ok;
}

static char *next_line(char **rest)
{
    char *line = *rest, *end = line + strcspn(line, "\r\n");

    *rest = !end[0] ? NULL : end + (end[0] == '\r' && end[1] == '\n' ? 2 : 1);
    *end = '\0';
    return line;
}

bool table_read(char *text, const struct field *record, table_sink *sink, void *context,
                int64_t *guessed_header, struct error *err)
{
    struct reader reader = {
        .cells = memory_new(LESSER(strlen(text) + 1, (size_t)MAX_CELLS), sizeof(char *))};
    unsigned char *bytes = memory_new(record->size_bytes, 1);
    bool ok = true;

    record_each_scalar(record, add_column, &reader);
    reader.width = reader.column_count;
    for (int64_t number = 1; ok && text; number++) {
        bool is_guess = false;

        ok = (read_line(&reader, next_line(&text), &is_guess, err) &&
              (!reader.cell_count || read_row(&reader, bytes, err))) ||
             error_prefix(err, "line %" PRId64, number);
        ok = ok && (!reader.cell_count || sink(context, bytes, record->size_bytes, err));
        reader.has_rows |= reader.cell_count > 0;
        if (is_guess)
            *guessed_header = number;
    }
    for (int i = 0; i < reader.column_count; i++)
        free(reader.columns[i].name);
    free(reader.columns);
    free(reader.cells);
    free(bytes);
    return ok && (reader.has_rows || error_set(err, ERR_INVALID, "the table has no rows"));
}
