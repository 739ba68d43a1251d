#include "workunits/table_row.h"

#include <stdlib.h>
#include <string.h>

/* In a file, one of these comes before each cell, and after the last. */
enum {
    KEPT_END,
    KEPT_TEXT,
    KEPT_TYPED,
};

/* The size of the blank that the bytes begin or end with, or 0. */
static size_t blank_size(const char *bytes, size_t size, bool at_end)
{
    static const char *const blanks[] = {
        " ",           "\t", "\f", "\n", "\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x89", "\xe2\x80\x8b",
        "\xef\xbb\xbf"};
    const unsigned char outermost = size ? (unsigned char)bytes[at_end ? size - 1 : 0] : '.';

    for (size_t i = 0; (outermost <= ' ' || outermost > '~') && i < COUNT_OF(blanks); i++) {
        const size_t length = strlen(blanks[i]);

        if (length <= size && memcmp(bytes + (at_end ? size - length : 0), blanks[i], length) == 0)
            return length;
    }
    return 0;
}

void table_row_add(struct table_row *row, const char *bytes, size_t size, bool is_typed)
{
    for (size_t blank; (blank = blank_size(bytes, size, false)); size -= blank)
        bytes += blank;
    for (size_t blank; (blank = blank_size(bytes, size, true));)
        size -= blank;
    if (row->count == row->capacity) {
        row->capacity = 2 * row->capacity + 8;
        row->cells = memory_resize(row->cells, (size_t)row->capacity, sizeof *row->cells);
    }
    row->cells[row->count++] = (struct table_cell){row->bytes.size, is_typed};
    row->filled_count = size ? row->count : row->filled_count;
    text_add(&row->bytes, bytes, size);
    text_add(&row->bytes, "", 1);
}

const char *table_row_cell(const struct table_row *row, int place)
{
    return place < row->count ? row->bytes.bytes + row->cells[place].start : "";
}

bool table_row_write(const struct table_row *row, FILE *file)
{
    fwrite_unlocked(&row->line, sizeof row->line, 1, file);
    for (int i = 0; i < row->filled_count; i++) {
        putc_unlocked(row->cells[i].is_typed ? KEPT_TYPED : KEPT_TEXT, file);
        fputs_unlocked(table_row_cell(row, i), file);
        putc_unlocked('\0', file);
    }
    putc_unlocked(KEPT_END, file);
    return !ferror_unlocked(file);
}

bool table_row_read(struct table_row *row, FILE *file, bool *has_row)
{
    size_t capacity = 0;
    char *cell = NULL;
    ssize_t size;
    int kind = KEPT_END;

    table_row_clear(row);
    *has_row = fread_unlocked(&row->line, sizeof row->line, 1, file) == 1;
    while (*has_row && (kind = getc_unlocked(file)) > KEPT_END &&
           (size = getdelim(&cell, &capacity, '\0', file)) > 0)
        table_row_add(row, cell, (size_t)size - 1, kind == KEPT_TYPED);
    free(cell);
    return kind == KEPT_END && !ferror_unlocked(file);
}

void table_row_clear(struct table_row *row)
{
    text_clear(&row->bytes);
    row->count = row->filled_count = 0;
}

void table_row_free(struct table_row *row)
{
    text_free(&row->bytes);
    free(row->cells);
    *row = (struct table_row){0};
}
