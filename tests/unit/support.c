#include "tests/unit/support.h"

#include <stdlib.h>
#include <string.h>

#include "common/file.h"
#include "common/log.h"

json_t *support_json(const char *quoted)
{
    char *text = string_copy(quoted);

    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *json = json_loads(text, JSON_DECODE_ANY, NULL);
    free(text);
    assert_non_null(json);
    return json;
}

void support_assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" is not in \"%s\"", part, text);
}

void support_start(int argc, char **argv)
{
    base_start();
    if (file_exists("Makefile")) {
        log_line("These tests leave files in the current folder, so run them in an empty one.");
        exit(2);
    }
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
}
