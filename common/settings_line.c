/* One NAME = VALUE line, with its quotes and its comment. */
#include <string.h>

#include "common/settings.h"

#define SPACES " \t"

/* A word processor curls them, each language in its own way. */
static const struct quotes {
    const char *opening, *closing;
} quote_pairs[] = {{"\"", "\""}, {"'", "'"}, {"“", "”"},  {"‘", "’"}, {"„", "“"},
                   {"”", "”"},   {"«", "»"}, {"“", "\""}, {"\"", "”"}};

static bool take_quoted(struct setting_line *line, const struct quotes *quotes, const char *end)
{
    if (!text_starts_with(line->value, quotes->opening))
        return false;
    const char *inside = line->value + strlen(quotes->opening);
    const char *closing =
        memmem(inside, (size_t)(end - inside), quotes->closing, strlen(quotes->closing));
    if (!closing)
        return false;
    const char *after = closing + strlen(quotes->closing), *rest = after + strspn(after, SPACES);
    if (rest < end && !strchr("#;", *rest)) {
        line->is_partly_quoted = true;
        return false;
    }
    *line = (struct setting_line){inside, (size_t)(closing - inside),
                                  .comment = rest < end ? after : end};
    return true;
}

static bool begins_comment(const char *value, const char *at)
{
    return (*at == '#' && at == value) || (strchr("#;", *at) && strchr(SPACES, at[-1]));
}

struct setting_line settings_split_line(const char *start)
{
    const char *end = start + strcspn(start, "\r\n"), *at = start + strcspn(start, "=:") + 1;
    struct setting_line line = {.value = at + strspn(at, SPACES)};

    for (size_t i = 0; i < COUNT_OF(quote_pairs); i++)
        if (take_quoted(&line, &quote_pairs[i], end))
            return line;
    for (at = line.value; at < end && !begins_comment(line.value, at);)
        at++;
    const bool has_comment = at < end;
    while (strchr(SPACES, at[-1]))
        at--;
    line.value_size = at > line.value ? (size_t)(at - line.value) : 0;
    line.comment = has_comment ? at : end;
    return line;
}

/* Quotes go only where the value would not read back whole without them. */
void settings_add_line(struct text *text, const char *name, const char *value)
{
    bool needs_quotes = strpbrk(value, "#'") || value[0] == ';' || strstr(value, " ;");

    for (size_t i = 0; i < COUNT_OF(quote_pairs); i++)
        needs_quotes |= text_starts_with(value, quote_pairs[i].opening);
    const char *quote = !needs_quotes ? "" : strchr(value, '"') ? "'" : "\"";
    text_printf(text, "%s =%s%s%s%s\n", name, value[0] ? " " : "", quote, value, quote);
}
