/* A run's output on its way: the windows that carry it, and how it is shown. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/log_piece.h"
#include "tests/unit/support.h"
#include "workunits/echo.h"

static void add(struct log_tail *tail, int64_t offset, const char *bytes)
{
    log_tail_add(tail, &(struct log_part){offset, (int64_t)strlen(bytes), bytes}, 4);
}

static void expect(const struct log_tail *tail, int64_t asked, int64_t offset, const char *bytes)
{
    struct arena arena = {0};
    const struct log_part part = log_tail_read(tail, asked, 100, &arena);

    assert_int_equal(part.offset, offset);
    assert_int_equal(part.size, strlen(bytes));
    assert_true(!part.size || memcmp(part.bytes, bytes, strlen(bytes)) == 0);
    arena_free(&arena);
}

static void a_tail_ignores_repeats_stays_small_and_shows_gaps(void **state)
{
    struct log_tail tail = {0};

    (void)state;
    add(&tail, 0, "abc");
    add(&tail, 0, "ab");
    add(&tail, 1, "bcde");
    expect(&tail, 2, 2, "cde");
    expect(&tail, 9, 9, "");
    add(&tail, 5, "fghij");
    expect(&tail, 0, 6, "ghij");
    add(&tail, 20, "u");
    expect(&tail, 10, 20, "u");
    log_tail_clear(&tail);
}

/* Each attempt's output comes a byte at a time. */
static void expect_shown(const char *first, const char *second, const char *shown)
{
    const int fd = memfd_create("shown", 0);
    char found[32] = "";
    struct error err;
    struct echo echo;

    echo_start(&echo, fd, "stdout");
    for (const char *at = first; *at; at++)
        assert_true(echo_add(&echo, at, 1, &err));
    echo_rewind(&echo);
    for (const char *at = second; *at; at++)
        assert_true(echo_add(&echo, at, 1, &err));
    assert_true(echo_finish(&echo, &err));
    assert_true(echo_has_shown(
        &echo, &(struct file_ref){hash_bytes(second, strlen(second)), (int64_t)strlen(second)}));
    assert_true(pread(fd, found, sizeof found - 1, 0) >= 0);
    assert_string_equal(found, shown);
    echo_free(&echo);
    close(fd);
}

static void output_is_shown_again_only_if_it_differs(void **state)
{
    (void)state;
    expect_shown("", "", "");
    expect_shown("ab", "abcd", "abcd");
    expect_shown("abc", "abXY", "abcabXY");
    expect_shown("abc", "ab", "abcab");
}

RUN_TESTS(cmocka_unit_test(a_tail_ignores_repeats_stays_small_and_shows_gaps),
          cmocka_unit_test(output_is_shown_again_only_if_it_differs))
