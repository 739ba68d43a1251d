/* Tables for people: what gives way when the terminal is narrow. */
#include <stdlib.h>
#include <string.h>

#include "tests/unit/support.h"
#include "workunits/columns.h"

/* `rows` has | between cells and a line break after each row. An empty row flushes. */
static void expect_table(int width, const char *rows, const char *expected)
{
    char *printed = NULL, *copy = string_copy(rows), *rest = copy;
    size_t size;
    FILE *out = open_memstream(&printed, &size);
    struct columns *table = columns_open(out, width);

    for (char *row; (row = strsep(&rest, "\n")) && rest;) {
        if (!row[0]) {
            columns_flush(table);
            continue;
        }
        for (const char *cell; (cell = strsep(&row, "|"));)
            columns_add_cell(table, cell);
        columns_end_row(table);
    }
    columns_finish(table, NULL);
    fclose(out);
    assert_string_equal(printed, expected);
    free(printed);
    free(copy);
}

static void numbers_go_right_and_texts_left_by_their_width_on_screen(void **state)
{
    (void)state;
    expect_table(80, "unit|site|x\n1|日本|-1.5\n20|e\u0301|2\n3\n",
                 "unit  site     x\n"
                 "   1  日本  -1.5\n"
                 "  20  e\u0301        2\n"
                 "   3\n");
    expect_table(80, "unit|x\n", "unit  x\n");
}

static void control_characters_are_made_harmless(void **state)
{
    (void)state;
    expect_table(80, "a\033b|n\n\033[2J\r\xc2\x9bx\xff|1\n",
                 "a b        n\n"
                 " [2J   x?  1\n");
}

static void reals_give_way_first_then_texts_then_columns_but_never_integers(void **state)
{
    const char *rows = "n|real|note\n18446744073709551615|0.123456789|日本語の長い長い名前\n";

    (void)state;
    expect_table(55, rows,
                 "                   n         real  note\n"
                 "18446744073709551615  0.123456789  日本語の長い長い名前\n");
    expect_table(54, rows,
                 "                   n      real  note\n"
                 "18446744073709551615  0.123457  日本語の長い長い名前\n");
    expect_table(46, rows,
                 "                   n      real  note\n"
                 "18446744073709551615  0.123457  日本語の長...\n");
    expect_table(43, rows,
                 "                   n      real\n"
                 "18446744073709551615  0.123457\n");
    expect_table(15, "id|real\n01.10|0.123456789\n", "   id      real\n01.10  0.123457\n");
    expect_table(1, rows, "                   n\n18446744073709551615\n");
}

static void later_rows_get_the_header_again_only_if_they_need_more_room(void **state)
{
    (void)state;
    expect_table(80, "a|b\n\n10|2\n\n3|4\n\n500|6\n", " a  b\n10  2\n 3  4\n  a  b\n500  6\n");
}

RUN_TESTS(cmocka_unit_test(numbers_go_right_and_texts_left_by_their_width_on_screen),
          cmocka_unit_test(control_characters_are_made_harmless),
          cmocka_unit_test(reals_give_way_first_then_texts_then_columns_but_never_integers),
          cmocka_unit_test(later_rows_get_the_header_again_only_if_they_need_more_room))
