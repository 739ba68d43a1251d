#include "server/api/hearsay.h"

#include <string.h>

#include "server/schedule/schedule.h"

#define UNIT "unit "

/* How long "unit 7" is, if that is at `at`. */
static size_t match_unit(const char *at)
{
    const size_t digits = text_starts_with(at, UNIT) ? strspn(at + strlen(UNIT), "0123456789") : 0;

    return digits ? strlen(UNIT) + digits : 0;
}

static json_t *finish(struct text *text)
{
    json_t *json = json_printable(text_string(text));

    text_free(text);
    return json;
}

/* Only an app's error keeps its words, as it does in the feed. */
json_t *hearsay_of_problem(const char *problem)
{
    const char *what = problem + match_unit(problem);
    struct text text = {0};

    text_add_string(&text, "a unit");
    text_add(&text, what,
             text_starts_with(what, " " PROBLEM_ERROR) ? strlen(what) : strcspn(what, ":"));
    return finish(&text);
}

json_t *hearsay_of_obstacle(const char *detail)
{
    struct text text = {0};

    for (size_t size; *detail; detail += size) {
        if ((size = match_unit(detail)))
            text_add_string(&text, "a unit");
        else
            text_add(&text, detail, size = 1);
    }
    return finish(&text);
}
