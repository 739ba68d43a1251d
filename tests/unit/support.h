/* What the unit tests share. Each program runs the one case that its argument names, or them all,
 * and may write in its current folder. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/json.h"

/* Parses JSON that is written with ' for ". */
json_t *support_json(const char *quoted);
void support_assert_contains(const char *text, const char *part);
void support_start(int argc, char **argv);

#define RUN_TESTS(...)                                                                             \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
                                                                                                   \
        support_start(argc, argv);                                                                 \
        return cmocka_run_group_tests(tests, NULL, NULL);                                          \
    }
