#include "workunits/table_sheet.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/file.h"

static bool open_text(const char *path, const char *encoding, struct table_text *text,
                      struct error *err)
{
    const bool is_stdin = text_equal(path, "-");
    int fd = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return error_errno(err, "cannot open it");
    const bool ok = table_text_open(fd, encoding, SHEET_MAX_BYTES, text, err);
    if (!is_stdin)
        file_close(&fd);
    return ok;
}

/* A name may have been wrapped, or pasted from a page. */
static void keep_name(struct table_row *names, const char *cell)
{
    char *name = string_copy(cell);

    text_make_printable(name);
    for (char *at = name; (at = strstr(at, "\xc2\xa0"));)
        memset(at, ' ', 2);
    table_row_add(names, name, strlen(name), false);
    free(name);
}

static bool next_filled_line(struct table_csv *csv, struct error *err)
{
    do
        if (!table_csv_next_line(csv, err))
            return false;
    while (csv->line && !csv->line[strspn(csv->line, " \t,;")]);
    return true;
}

static bool refuse_headless(struct table_csv *csv, struct error *err)
{
    if (!next_filled_line(csv, err))
        return false;
    if (!csv->line)
        return error_set(err, ERR_INVALID, "it is empty");
    const struct word first =
        word_printf("line %" PRId64 " is \"%.60s\"", csv->row.line, csv->line);
    if (!next_filled_line(csv, err))
        return false;
    if (csv->line && (csv->line[0] == '{' || csv->line[0] == '['))
        return error_set(err, ERR_INVALID, "%s, but JSON may have no title or comment before it",
                         first.text);
    return error_set(err, ERR_USAGE,
                     "it has no header: %s, and none of the first %d lines names a parameter",
                     first.text, CSV_HEADER_LINES);
}

static bool open_csv(struct sheet *sheet, csv_scorer *score, void *context, struct error *err)
{
    struct table_csv *csv = &sheet->csv;

    sheet->names = &sheet->header_row;
    sheet->row = &csv->row;
    if (!table_csv_open(&sheet->text, csv, err) ||
        !table_csv_find_header(csv, score, context, &sheet->header, err))
        return false;
    if (!sheet->header.line)
        return refuse_headless(csv, err);
    if (csv->row.filled_count > TABLE_MAX_COLUMNS)
        return error_set(err, ERR_INVALID,
                         "line %" PRId64 ": there are more than the limit of %d columns",
                         sheet->header.line, TABLE_MAX_COLUMNS);
    for (int i = 0; i < csv->row.count; i++)
        keep_name(&sheet->header_row, table_row_cell(&csv->row, i));
    sheet->first_row = csv->next;
    return true;
}

bool sheet_open(const char *path, const char *encoding, csv_scorer *score, void *context,
                struct sheet *sheet, struct error *err)
{
    *sheet = (struct sheet){.names = &sheet->json.names, .row = &sheet->json.row};
    if (!open_text(path, encoding, &sheet->text, err))
        return false;
    sheet->is_json = table_is_json(&sheet->text);
    return sheet->is_json ? table_json_open(&sheet->text, &sheet->json, err)
                          : open_csv(sheet, score, context, err);
}

/* A row may begin with a label such as #3, or with a spreadsheet's #N/A, and must not vanish. */
static bool is_comment(struct sheet *sheet)
{
    struct table_csv *csv = &sheet->csv;

    if (csv->line[0] != '#')
        return false;
    const char *rest = csv->line + strspn(csv->line, "#");
    return !*rest || *rest == ' ' ||
           (table_csv_try_split(csv, csv->line, sheet->header.separator) && csv->row.count == 1 &&
            sheet->names->filled_count > 1);
}

static bool next_of_csv(struct sheet *sheet, bool *has_row, struct error *err)
{
    struct table_csv *csv = &sheet->csv;

    *has_row = false;
    while (table_csv_next_line(csv, err)) {
        *has_row = csv->line;
        if (!csv->line || !is_comment(sheet))
            return !csv->line || table_csv_split(csv, sheet->header.separator, err);
        sheet->comment_count++;
    }
    return false;
}

bool sheet_next(struct sheet *sheet, bool *has_row, struct error *err)
{
    for (;;) {
        if (!(sheet->is_json ? table_json_next(&sheet->json, has_row, err)
                             : next_of_csv(sheet, has_row, err)))
            return false;
        if (!*has_row || sheet->row->filled_count)
            return true;
        sheet->empty_count += sheet->is_json || sheet->row->count;
    }
}

bool sheet_rewind(struct sheet *sheet, struct error *err)
{
    sheet->comment_count = sheet->empty_count = 0;
    return sheet->is_json ? table_json_rewind(&sheet->json, err)
                          : table_csv_go_to(&sheet->csv, sheet->first_row, err);
}

static struct word place_in_line(int64_t line, int column)
{
    return column < 0 ? word_printf("line %" PRId64, line)
                      : word_printf("line %" PRId64 ", column %d", line, column + 1);
}

struct word sheet_row_place(const struct sheet *sheet, int column)
{
    if (!sheet->is_json || sheet->json.form == JSON_FORM_LINES)
        return place_in_line(sheet->row->line, sheet->is_json ? -1 : column);
    if (sheet->json.form == JSON_FORM_COLUMNS)
        return word_printf("row %" PRId64, sheet->json.row_count);
    return word_printf("line %" PRId64 ", row %" PRId64, sheet->row->line, sheet->json.row_count);
}

bool sheet_blame_row(const struct sheet *sheet, int column, struct error *err)
{
    return error_prefix(err, "%s", sheet_row_place(sheet, column).text);
}

bool sheet_blame_header(const struct sheet *sheet, int column, struct error *err)
{
    const struct word place = sheet->is_json ? place_in_line(sheet->json.first_lines[column], -1)
                                             : place_in_line(sheet->header.line, column);

    return error_prefix(err, "%s", place.text);
}

void sheet_close(struct sheet *sheet)
{
    table_json_close(&sheet->json);
    table_csv_close(&sheet->csv);
    table_row_free(&sheet->header_row);
    table_text_close(&sheet->text);
}
