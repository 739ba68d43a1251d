/* What the routes that list things have in common. */
#include "server/api/api.h"

bool api_query_choice(const struct request *request, const char *name, const char *const *names,
                      int *choice, struct error *err)
{
    const char *text = request_query(request, name);

    if (!text || (*choice = names_find(names, text)) >= 0)
        return true;
    error_record(err, ERR_INVALID, "%s is \"%.60s\", but takes one of", name, text);
    return names_append(names, err);
}

bool api_query_true(const struct request *request, const char *name, bool *is_given,
                    struct error *err)
{
    const char *text = request_query(request, name);

    *is_given = text;
    return !text || text_equal(text, "true") ||
           error_set(err, ERR_INVALID, "%s takes only true", name);
}

bool api_query_page(const struct request *request, int64_t greatest_after, int64_t *after,
                    int *limit, struct error *err)
{
    int64_t most = PAGE_USUAL_ROWS;

    *after = 0;
    const bool ok = request_query_number(request, "after", 0, greatest_after, after, err) &&
                    request_query_number(request, "limit", 1, PAGE_MAX_ROWS, &most, err);
    *limit = (int)most;
    return ok;
}

json_t *api_integer_or_null(int64_t integer)
{
    return integer ? json_integer(integer) : json_null();
}
