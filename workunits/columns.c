#include "workunits/columns.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/log.h"
#include "workunits/screen.h"

#define GAP 2
#define BLOCK_ROWS 1000
#define PIPE_WIDTH 4096
#define LEAST_TEXT_WIDTH 12
#define CUT_MARK "..."
#define ROUNDED_DIGITS 6

struct column {
    char *name;
    int full_width, rounded_width; /* of the widest cell so far */
    int width;                     /* as last printed */
    bool has_text;
};

struct columns {
    FILE *out;
    int width;
    struct column *list; /* only as many as could ever fit */
    int count, named_count, shown_count;
    struct text cells; /* of the rows that wait: `count` for each, with a NUL after every one */
    int row_count, cell_count;
    bool has_header, has_printed, rounds, has_cut;
};

struct columns *columns_open(FILE *out, int width)
{
    return memory_copy(&(struct columns){out, .width = width}, sizeof(struct columns));
}

struct columns *columns_open_stdout(void)
{
    return columns_open(stdout, isatty(STDOUT_FILENO) ? screen_columns(STDOUT_FILENO) : PIPE_WIDTH);
}

struct columns *columns_open_whole(void)
{
    return columns_open(stdout, PIPE_WIDTH);
}

static bool is_number(const char *text)
{
    char *end;

    strtod(text, &end);
    return !*end && strlen(text) < sizeof(struct word);
}

/* What rounding would only respell stays as it is: 1.10 may be a label, and another than 1.1. */
static struct word rounded(const char *number)
{
    const double real = strtod(number, NULL);
    const struct word brief = word_printf("%.*g", ROUNDED_DIGITS, real);
    const bool helps = strchr(number, '.') && strlen(brief.text) < strlen(number) &&
                       strtod(brief.text, NULL) != real;

    return helps ? brief : word_printf("%s", number);
}

static void measure(struct column *column, const char *cell)
{
    const int width = screen_width(cell);

    column->has_text |= !is_number(cell);
    column->full_width = GREATER(column->full_width, width);
    column->rounded_width =
        GREATER(column->rounded_width, column->has_text ? width : (int)strlen(rounded(cell).text));
}

static void add_column(struct columns *table, const char *name)
{
    if (table->named_count++ > table->width / (1 + GAP))
        return;
    table->list = memory_grow(table->list, table->count, sizeof *table->list);
    struct column *column = &table->list[table->count++];
    *column = (struct column){.name = string_copy(name)};
    text_make_printable(column->name);
    column->full_width = column->rounded_width = screen_width(column->name);
}

void columns_add_cell(struct columns *table, const char *text)
{
    const size_t start = table->cells.size;

    if (!table->has_header) {
        add_column(table, text);
    } else if (table->cell_count < table->count) {
        text_add(&table->cells, text, strlen(text) + 1);
        text_make_printable(table->cells.bytes + start);
        measure(&table->list[table->cell_count++], table->cells.bytes + start);
    }
}

void columns_end_row(struct columns *table)
{
    if (!table->has_header) {
        table->has_header = true;
        return;
    }
    while (table->cell_count < table->count)
        columns_add_cell(table, "");
    table->cell_count = 0;
    if (++table->row_count == BLOCK_ROWS)
        columns_flush(table);
}

void columns_add_row(struct columns *table, const char *const *cells)
{
    while (*cells)
        columns_add_cell(table, *cells++);
    columns_end_row(table);
}

static int width_of(const struct columns *table, const struct column *column, int most_text_width)
{
    if (column->has_text)
        return LESSER(column->full_width, most_text_width);
    return table->rounds ? column->rounded_width : column->full_width;
}

static bool fits(const struct columns *table, int count, int most_text_width)
{
    int64_t width = -GAP;

    for (int i = 0; i < count; i++)
        width += GAP + width_of(table, &table->list[i], most_text_width);
    return width <= table->width;
}

/* Returns whether the layout has changed. */
static bool lay_out(struct columns *table)
{
    int count = LESSER(table->count, 1), text_width = LESSER(LEAST_TEXT_WIDTH, table->width);

    table->rounds |= !fits(table, table->count, table->width);
    while (count < table->count && fits(table, count + 1, text_width))
        count++;
    while (text_width < table->width && fits(table, count, text_width + 1))
        text_width++;
    bool has_changed = count != table->shown_count;
    table->shown_count = count;
    for (struct column *column = table->list; column < table->list + count; column++) {
        has_changed |= column->width != width_of(table, column, text_width);
        column->width = width_of(table, column, text_width);
    }
    return has_changed;
}

static void add_padded(struct columns *table, struct text *line, int place, const char *cell)
{
    const struct column *column = &table->list[place];
    const bool is_cut = screen_width(cell) > column->width;
    const int room = column->width - (is_cut ? (int)strlen(CUT_MARK) : 0);
    struct text shown = {0};

    text_add(&shown, cell, screen_fitting_bytes(cell, room));
    text_add_string(&shown, is_cut ? CUT_MARK : "");
    const int padding = GREATER(column->width - screen_width(shown.bytes), 0);
    text_printf(line, "%*s%s%*s", (place ? GAP : 0) + (column->has_text ? 0 : padding), "",
                shown.bytes, column->has_text ? padding : 0, "");
    table->has_cut |= is_cut;
    text_free(&shown);
}

static void print_line(const struct columns *table, struct text *line)
{
    while (line->size && line->bytes[line->size - 1] == ' ')
        line->size--;
    text_add_string(line, "\n");
    fwrite(line->bytes, 1, line->size, table->out);
    text_clear(line);
}

static void print_block(struct columns *table)
{
    const char *cell = table->cells.bytes;
    struct text line = {0};

    if (lay_out(table)) {
        for (int i = 0; i < table->shown_count; i++)
            add_padded(table, &line, i, table->list[i].name);
        print_line(table, &line);
    }
    for (; table->row_count > 0; table->row_count--) {
        for (int i = 0; i < table->count; i++, cell += strlen(cell) + 1) {
            const bool rounds = table->rounds && !table->list[i].has_text;

            table->has_cut |= rounds && !text_equal(rounded(cell).text, cell);
            if (i < table->shown_count)
                add_padded(table, &line, i, rounds ? rounded(cell).text : cell);
        }
        print_line(table, &line);
    }
    table->has_printed = true;
    text_clear(&table->cells);
    text_free(&line);
}

void columns_flush(struct columns *table)
{
    if (table->row_count)
        print_block(table);
    fflush(table->out);
}

void columns_finish(struct columns *table, const char *advice)
{
    if (!table)
        return;
    if (table->row_count || !table->has_printed)
        print_block(table);
    fflush(table->out);
    const int hidden_count = table->named_count - table->shown_count;
    if (hidden_count)
        log_line("There is no room for %s. %s", word_count(hidden_count, "more column").text,
                 advice ? advice : "A wider terminal shows more.");
    else if (table->has_cut)
        log_line("Some values are shortened to fit. %s",
                 advice ? advice : "A wider terminal shows more.");
    for (int i = 0; i < table->count; i++)
        free(table->list[i].name);
    free(table->list);
    text_free(&table->cells);
    free(table);
}
