#include "workunits/table_survey.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "common/number.h"
#include "common/protocol.h"

struct pass {
    struct table_survey *survey;
    struct sheet *sheet;
    enum column_use uses[TABLE_MAX_COLUMNS]; /* by their names alone */
    int use_count;
    bool has_met_totals;
};

/* "2 K" is no number, but shows what its column is meant for. So do a formula, and an object that
 * may hold parameters. */
static bool may_be_value(const char *cell)
{
    return number_truth(cell) >= 0 ||
           (cell[0] && (strchr("0123456789+-.,={", cell[0]) ||
                        (!isalpha((unsigned char)cell[0]) && number_is_written(cell))));
}

static bool names_totals(const char *cell)
{
    static const char *const words[] = {"total",  "totals",        "grand total",    "subtotal",
                                        "sum",    "average",       "mean",           "summe",
                                        "gesamt", "ergebnis",      "gesamtergebnis", "mittelwert",
                                        "somme",  "total général", "moyenne"};
    size_t size = strcspn(cell, ":");

    while (size && cell[size - 1] == ' ')
        size--;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strlen(words[i]) == size && strncasecmp(cell, words[i], size) == 0)
            return true;
    return false;
}

/* Totals end a table. Where such a word has come further up, it is only a label. */
static void weigh_totals(struct pass *pass, int place)
{
    struct error *objection = &pass->survey->totals;

    if (place < 0) {
        objection->message[0] = '\0';
    } else if (!pass->has_met_totals && pass->survey->row_count > 1) {
        error_record(objection, ERR_INVALID,
                     "\"%.60s\" looks like a row of totals: take it out, or if it is a unit, put "
                     "another below it",
                     table_row_cell(pass->sheet->row, place));
        sheet_blame_row(pass->sheet, place, objection);
    }
    pass->has_met_totals |= place >= 0;
}

/* For a row that gives no parameter or input. */
static void weigh_bare_row(struct pass *pass, bool is_asked_for)
{
    struct table_survey *survey = pass->survey;
    const struct table_row *row = pass->sheet->row;

    if (is_asked_for && !survey->bare_count++)
        survey->first_bare = sheet_row_place(pass->sheet, -1);
    if (is_asked_for || survey->stray.message[0])
        return;
    error_record(&survey->stray, ERR_INVALID,
                 "it has \"%.60s\", but no parameter or label: take it out, or if it is a unit, "
                 "write out one of its values",
                 table_row_cell(row, row->filled_count - 1));
    sheet_blame_row(pass->sheet, row->filled_count - 1, &survey->stray);
}

static void examine(struct pass *pass, const struct table_header *header)
{
    struct table_survey *survey = pass->survey;
    const struct table_row *row = pass->sheet->row;
    bool gives = false, is_asked_for = false;
    int totals_place = -1;

    for (int i = 0; i < LESSER(row->filled_count, TABLE_MAX_COLUMNS); i++) {
        const char *cell = table_row_cell(row, i);

        if (i == pass->use_count)
            pass->uses[pass->use_count++] =
                table_header_use(header, table_row_cell(pass->sheet->names, i));
        if (!cell[0])
            continue;
        survey->has_values[i] = survey->has_values[i] || may_be_value(cell);
        if (!row->cells[i].is_typed)
            survey->marks[i] |= number_shows(cell);
        if (pass->uses[i] == USE_PARAM || pass->uses[i] == USE_INPUT)
            gives = true;
        else if (names_totals(cell))
            totals_place = i;
        is_asked_for |= pass->uses[i] != USE_NONE;
    }
    weigh_totals(pass, totals_place);
    if (!gives)
        weigh_bare_row(pass, is_asked_for);
}

bool table_survey_take(struct table_survey *survey, struct sheet *sheet,
                       const struct table_header *header, struct error *err)
{
    struct pass pass = {survey, .sheet = sheet};
    bool has_row;

    survey->narrowest = CSV_MAX_CELLS;
    while (sheet_next(sheet, &has_row, err)) {
        if (!has_row)
            return survey->row_count || error_set(err, ERR_INVALID, "it has no rows");
        if (++survey->row_count > BATCH_MAX_UNITS)
            return error_set(err, ERR_TOO_LARGE, "it has more than the limit of %" PRId64 " rows",
                             BATCH_MAX_UNITS);
        survey->narrowest = LESSER(survey->narrowest, sheet->row->count);
        examine(&pass, header);
    }
    return false;
}

bool table_survey_check(const struct table_survey *survey, struct error *err)
{
    const struct error *objection = survey->totals.message[0] ? &survey->totals : &survey->stray;

    return !objection->message[0] || error_set(err, ERR_INVALID, "%s", objection->message);
}
