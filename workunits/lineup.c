#include "workunits/lineup.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/protocol.h"
#include "workunits/progress.h"

#define QUICK_UNITS 1000000
#define UNITS_PER_GLANCE 1024 /* at the clock, for the progress bar */

static bool has_table(const struct arguments *arguments)
{
    return arguments->operand_count > 1 && !flag_given(arguments, "each");
}

static bool read_mark(const struct arguments *arguments, unsigned *mark, struct error *err)
{
    static const char *const names[] = {"point", ".", "comma", ",", NULL};
    const char *given = flag_value(arguments, "decimal");
    const int place = given ? names_find(names, given) : -1;

    *mark = place < 0 ? 0 : place < 2 ? MARK_POINT : MARK_COMMA;
    return !given || *mark ||
           error_set(err, ERR_USAGE, "--decimal is \"%.60s\", but takes point or comma", given);
}

bool lineup_check_flags(const struct arguments *arguments, struct error *err)
{
    static const char *const for_tables[] = {"label", "ignore", "decimal", "encoding"};
    unsigned mark;

    if (has_table(arguments) && arguments->operand_count > 2)
        return error_set(err, ERR_USAGE,
                         "did not expect \"%.60s\": there is one table, and files go after --each "
                         "INPUT",
                         arguments->operands[2]);
    if (has_table(arguments) && grid_is_folder(arguments->operands[1]))
        return error_set(err, ERR_USAGE,
                         "%.60s is a folder, not a table: files go after --each INPUT",
                         arguments->operands[1]);
    for (size_t i = 0; !has_table(arguments) && i < COUNT_OF(for_tables); i++)
        if (flag_given(arguments, for_tables[i]))
            return error_set(err, ERR_USAGE, "--%s goes with a table%s", for_tables[i],
                             flag_given(arguments, "each")
                                 ? ", which takes the place of --each: give its files a column"
                                 : "");
    return read_mark(arguments, &mark, err);
}

static void gather(const struct arguments *arguments, const char *flag, const char **values)
{
    for (int i = 0, count = 0; i < arguments->flag_count; i++)
        if (text_equal(arguments->flags[i].flag->name, flag) &&
            names_find(values, arguments->flags[i].value) < 0)
            values[count++] = arguments->flags[i].value;
}

static bool read_table(struct lineup *lineup, const struct arguments *arguments, struct error *err)
{
    gather(arguments, "label", lineup->labels);
    gather(arguments, "ignore", lineup->ignored);
    lineup->choices = (struct table_choices){lineup->labels, lineup->ignored,
                                             .encoding = flag_value(arguments, "encoding")};
    if (!read_mark(arguments, &lineup->choices.decimal_mark, err))
        return false;
    struct table_units *table = lineup->table = memory_new(1, sizeof *lineup->table);
    if (!table_units_open(arguments->operands[1], &lineup->choices, &lineup->grid, lineup->columns,
                          lineup->notes, table, err))
        return false;
    json_array_extend(lineup->label_names, table->header.label_names);
    for (int i = 0; i < table->header.count; i++)
        lineup->names_files |= table->header.columns[i].use == USE_INPUT;
    lineup->unit_count *= table->survey.row_count;
    return lineup->unit_count <= BATCH_MAX_UNITS ||
           error_set(err, ERR_INVALID,
                     "%s of %s each make more than the limit of %" PRId64 " units in a batch",
                     word_count(table->survey.row_count, "row").text,
                     word_count(lineup->grid.unit_count, "unit").text, BATCH_MAX_UNITS);
}

bool lineup_read(const struct app *app, const struct arguments *arguments, struct lineup *lineup,
                 struct error *err)
{
    lineup->label_names = json_array();
    lineup->notes = json_array();
    lineup->table_values = json_array();
    lineup->names_files = flag_given(arguments, "each");
    if (!grid_read(app, arguments, &lineup->grid, err))
        return false;
    lineup->columns = grid_columns(&lineup->grid);
    lineup->unit_count = lineup->grid.unit_count;
    if ((has_table(arguments) && !read_table(lineup, arguments, err)) ||
        !unit_columns_read(app, lineup->columns, &lineup->places, err))
        return false;
    lineup->places.count += json_array_size(lineup->label_names);
    return true;
}

static bool reach_row(struct lineup *lineup, int64_t number, struct error *err)
{
    if (number == lineup->rows_read)
        return true;
    if (number < lineup->rows_read) {
        lineup->rows_read = 0;
        if (!table_units_rewind(lineup->table, err))
            return false;
    }
    while (++lineup->rows_read < number)
        if (!table_units_skip(lineup->table, err))
            return false;
    json_array_clear(lineup->table_values);
    return table_units_next(lineup->table, lineup->table_values, err);
}

bool lineup_row(struct lineup *lineup, int64_t index, json_t **row, struct error *err)
{
    *row = NULL;
    if (lineup->table && !reach_row(lineup, index / lineup->grid.unit_count + 1, err))
        return false;
    *row = grid_row(&lineup->grid, index % lineup->grid.unit_count);
    json_array_extend(*row, lineup->table_values);
    return true;
}

bool lineup_unit(struct lineup *lineup, int64_t index, json_t **row, struct unit *unit,
                 struct error *err)
{
    const struct grid *grid = &lineup->grid;
    const struct table_units *table = lineup->table;
    const int64_t place = index % grid->unit_count;

    if (!lineup_row(lineup, index, row, err))
        return false;
    bool ok = unit_read_row(grid->app, &lineup->places, *row, unit, err);
    if (!ok && grid_each_path(grid, place))
        error_record_prefix(err, "%s", grid_each_path(grid, place));
    ok = ok && grid_check_files(grid, place, unit, err);
    for (int i = 0; ok && table && i < table->input_count; i++)
        ok = grid_check_file(grid, &grid->files[table->files[i]], unit, err);
    if (ok)
        return true;
    json_decref(*row);
    *row = NULL;
    if (grid->unit_count > 1)
        error_record_prefix(err, "unit %" PRId64, index + 1);
    return table && table_units_blame(table, err);
}

/* A wrong value is most often at one end, and is better found before anything is sent. */
bool lineup_check(struct lineup *lineup, bool is_thorough, struct error *err)
{
    const int64_t per_row = lineup->grid.unit_count;
    struct unit *unit = memory_new(1, sizeof *unit);
    struct progress bar = {0};
    bool ok = true;

    lineup->is_wholly_checked = per_row <= 2 || lineup->grid.files_differ ||
                                (is_thorough && lineup->unit_count <= QUICK_UNITS);
    for (int64_t index = 0, count = 0; ok && index < lineup->unit_count; count++) {
        json_t *row;

        if (count % UNITS_PER_GLANCE == 0 || lineup->names_files)
            progress_count(&bar, index, lineup->unit_count, "unit", "checking");
        ok = lineup_unit(lineup, index, &row, unit, err);
        json_decref(row);
        index += lineup->is_wholly_checked || index % per_row ? 1 : per_row - 1;
    }
    progress_clear(&bar);
    free(unit);
    return ok;
}

int64_t lineup_file_bytes(const struct lineup *lineup)
{
    int64_t size_bytes = 0;

    for (int i = 0; i < lineup->grid.file_count; i++)
        size_bytes += lineup->grid.files[i].ref.size_bytes;
    return size_bytes;
}

void lineup_free(struct lineup *lineup)
{
    if (lineup->table)
        table_units_close(lineup->table);
    free(lineup->table);
    json_decref(lineup->columns);
    json_decref(lineup->label_names);
    json_decref(lineup->notes);
    json_decref(lineup->table_values);
    grid_free(&lineup->grid);
}
