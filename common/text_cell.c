#include "common/text_cell.h"

#include <csv.h>
#include <stdlib.h>
#include <string.h>

#include "common/json.h"

#define FORMULA_STARTS "=+-@"

static bool needs_no_escape(const char *string)
{
    for (; *string; string++)
        if (*string < ' ' || *string > '~' || *string == '"' || *string == '\\')
            return false;
    return true;
}

void text_cell_add_json(struct text *out, const char *string)
{
    if (needs_no_escape(string)) {
        text_add(out, "\"", 1);
        text_add_string(out, string);
        text_add(out, "\"", 1);
        return;
    }
    json_t *json = json_string(string);
    json = json ? json : json_printable(string);
    json_add_text(out, json);
    json_decref(json);
}

static bool starts_with_any(const char *string, const char *characters)
{
    return *string && strchr(characters, *string);
}

static bool is_number(const char *string)
{
    char *end;

    (void)strtod(string, &end);
    return !*end && !string[strspn(string, "0123456789+-.eE")];
}

/* Some spreadsheets trim a cell first. */
static bool is_formula(const char *string)
{
    return starts_with_any(string, "\t\r") ||
           (starts_with_any(string + strspn(string, " \t\r\n"), FORMULA_STARTS) &&
            !is_number(string));
}

static void add_quoted(struct text *out, const struct text *cell)
{
    const size_t room = 2 * cell->size + 2;
    char *quoted = memory_resize(NULL, room, 1);

    text_add(out, quoted, csv_write(quoted, room, cell->bytes, cell->size));
    free(quoted);
}

static void add_cell(struct text *out, const char *guard, const char *string)
{
    struct text cell = {0};

    if (!strpbrk(string, ",;\"\t\r\n")) {
        text_add_string(out, guard);
        text_add_string(out, string);
        return;
    }
    text_add_string(&cell, guard);
    for (const char *at = string; *at; at++) {
        text_add(&cell, at, 1);
        /* Where cells end at semicolons, these quotes count for nothing: a new cell begins here. */
        if (starts_with_any(at, ";\r\n") &&
            starts_with_any(at + 1 + strspn(at + 1, "\""), FORMULA_STARTS))
            text_add_string(&cell, "'");
    }
    add_quoted(out, &cell);
    text_free(&cell);
}

void text_cell_add_csv(struct text *out, const char *string)
{
    add_cell(out, is_formula(string) ? "'" : "", string);
}

void text_cell_add_file_name(struct text *out, const char *name)
{
    add_cell(out, starts_with_any(name, FORMULA_STARTS " \t\r\n") ? "./" : "", name);
}
