#include "agent/idle/timetable.h"

#include <ctype.h>
#include <string.h>

#define TEXT_MOST_BYTES 1000
#define DAY_MINUTES (24 * 60)
#define EVERY_DAY 0x7fU
#define EXAMPLE "mon-fri 22:00-07:00, sat-sun"

static const char *const day_names[] = {"Monday", "Tuesday",  "Wednesday", "Thursday",
                                        "Friday", "Saturday", "Sunday"};

struct parser {
    const char *at;
    const char *part; /* where the days or the span being read began */
    struct timetable timetable;
    struct error *err;

    /* The rule being read. */
    const char *rule;
    unsigned days; /* a bit each, from Monday */
    bool has_span, has_comma_after_range;
};

struct moment {
    int minute;
    bool has_half; /* am or pm */
    bool is_24_hour;
};

static size_t space_size(const char *at)
{
    if (*at == ' ' || *at == '\t' || *at == '\r')
        return 1;
    /* No-break spaces come with times that are pasted. */
    return text_starts_with(at, "\u00a0") ? 2 : text_starts_with(at, "\u202f") ? 3 : 0;
}

static const char *after_spaces(const char *at)
{
    while (space_size(at))
        at += space_size(at);
    return at;
}

/* Takes a sign, or a whole word in any case. */
static bool take(struct parser *parser, const char *word)
{
    const char *at = after_spaces(parser->at);
    const size_t size = strlen(word);

    if (strncasecmp(at, word, size) != 0 ||
        (isalpha((unsigned char)word[size - 1]) && isalpha((unsigned char)at[size])))
        return false;
    parser->at = at + size;
    return true;
}

static bool take_dash(struct parser *parser)
{
    static const char *const dashes[] = {"-",      "\u2010", "\u2011", "\u2013",
                                         "\u2014", "\u2212", "to"};

    for (size_t i = 0; i < COUNT_OF(dashes); i++)
        if (take(parser, dashes[i]))
            return true;
    return false;
}

/* Names the part being read, to the end of the word at which reading stopped. */
static bool refuse(const struct parser *parser, const char *why, const char *example)
{
    const char *end = parser->at + strcspn(parser->at, " ,;\n");
    char part[NAME_BYTES];

    text_copy_printable(part, LESSER(sizeof part, (size_t)(end - parser->part) + 1), parser->part);
    return error_set(parser->err, ERR_INVALID, "\"%s\" %s; write it as in \"%s\"", part, why,
                     example);
}

/* A day's name, its first three or more letters, or its plural. Returns -1 if there is none. */
static int take_day(struct parser *parser)
{
    const char *at = after_spaces(parser->at);
    size_t size = 0;

    while (isalpha((unsigned char)at[size]))
        size++;
    const size_t stem = size > 3 && tolower((unsigned char)at[size - 1]) == 's' ? size - 1 : size;
    parser->at = at;
    for (int day = 0; day < 7 && size >= 3; day++)
        if (strncasecmp(at, day_names[day], stem) == 0) {
            parser->at += size + (at[size] == '.');
            return day;
        }
    return -1;
}

static bool read_days(struct parser *parser, unsigned *days)
{
    *days = take(parser, "weekdays") || take(parser, "weekday")   ? 0x1f
            : take(parser, "weekends") || take(parser, "weekend") ? 0x60
            : take(parser, "daily") || take(parser, "every day")  ? EVERY_DAY
                                                                  : 0;
    if (*days)
        return true;
    const int first = take_day(parser);
    if (first < 0)
        return refuse(parser, "is neither a day nor a time", EXAMPLE);
    *days = 1U << first;
    if (!take_dash(parser))
        return true;
    const int last = take_day(parser);
    if (last < 0 || last == first)
        return refuse(parser, "does not end on another day", "mon-fri");
    for (int day = last; day != first; day = (day + 6) % 7)
        *days |= 1U << day;
    return true;
}

/* Returns how many digits there were. */
static int take_number(struct parser *parser, int *number)
{
    int digits = 0;

    for (*number = 0; isdigit((unsigned char)*parser->at) && digits < 4; digits++)
        *number = *number * 10 + (*parser->at++ - '0');
    return digits;
}

static bool take_moment(struct parser *parser, struct moment *moment)
{
    const bool is_noon = take(parser, "noon");
    int hour, minute = 0;

    *moment = (struct moment){is_noon ? 12 * 60 : 0, true, false};
    if (is_noon || take(parser, "midnight"))
        return true;
    parser->at = after_spaces(parser->at);
    const bool has_zero = *parser->at == '0';
    const int digits = take_number(parser, &hour);
    if (digits < 1 || digits > 2)
        return false;
    if (*parser->at == ':' || *parser->at == '.') {
        parser->at++;
        if (take_number(parser, &minute) != 2 || minute > 59)
            return false;
    }
    const bool is_pm = take(parser, "pm") || take(parser, "p.m.");
    moment->has_half = is_pm || take(parser, "am") || take(parser, "a.m.");
    moment->is_24_hour = !moment->has_half && (has_zero || hour > 12);
    if (moment->has_half && (hour < 1 || hour > 12))
        return false;
    moment->minute = (moment->has_half ? hour % 12 + 12 * is_pm : hour) * 60 + minute;
    return moment->minute <= DAY_MINUTES;
}

static void open_span(struct parser *parser, int from, int minutes)
{
    const unsigned days = parser->days ? parser->days : EVERY_DAY;

    for (int day = 0; day < 7; day++)
        for (int i = 0; i < minutes && (days >> day & 1); i++) {
            const int minute = (day * DAY_MINUTES + from + i) % TIMETABLE_MINUTES;

            parser->timetable.closed[minute / 8] &= ~(1U << minute % 8);
        }
}

/* "9-5" and "10-7am" mean one thing on a 12-hour clock and another on a 24-hour clock. */
static bool is_ambiguous(struct moment from, struct moment to)
{
    if (from.is_24_hour || to.is_24_hour || (from.has_half && to.has_half))
        return false;
    return from.has_half || to.has_half || to.minute < from.minute;
}

static bool read_span(struct parser *parser)
{
    struct moment from = {0}, to = {.minute = DAY_MINUTES};

    if (!take(parser, "all day")) {
        if (!take_moment(parser, &from) || !take_dash(parser) || !take_moment(parser, &to))
            return refuse(parser, "is not a span from one time of day to another", "22:00-07:00");
        if (from.minute == DAY_MINUTES)
            return refuse(parser, "starts when the day is over", "00:00-07:00");
        if (from.minute == to.minute)
            return refuse(parser, "could mean all day or no time at all", "00:00-24:00");
        if (is_ambiguous(from, to))
            return refuse(parser, "could mean morning or evening", "9am-5pm\" or \"09:00-17:00");
    }
    if (parser->days == EVERY_DAY && parser->has_comma_after_range) {
        parser->part = parser->rule;
        return refuse(parser, "does not show which days the hours are for",
                      "sat-sun; mon-fri 22:00-07:00");
    }
    open_span(parser, from.minute,
              to.minute - from.minute + (to.minute < from.minute ? DAY_MINUTES : 0));
    parser->has_span = true;
    return true;
}

static void end_rule(struct parser *parser)
{
    if (parser->days && !parser->has_span)
        open_span(parser, 0, DAY_MINUTES);
    parser->rule = after_spaces(parser->at);
    parser->days = 0;
    parser->has_span = parser->has_comma_after_range = false;
}

static bool is_at_span(const struct parser *parser)
{
    return isdigit((unsigned char)*parser->at) || strncasecmp(parser->at, "noon", 4) == 0 ||
           strncasecmp(parser->at, "midnight", 8) == 0 ||
           strncasecmp(parser->at, "all day", 7) == 0;
}

static bool read_part(struct parser *parser, bool follows_comma)
{
    const bool follows_bare_span = parser->has_span && !parser->days && !follows_comma;
    const char *rule = parser->rule;
    unsigned days;

    parser->part = parser->at;
    if (is_at_span(parser))
        return read_span(parser);
    if (parser->has_span)
        end_rule(parser);
    if (!read_days(parser, &days))
        return false;
    if (follows_bare_span) {
        parser->part = rule;
        return refuse(parser, "has its days after its hours", EXAMPLE);
    }
    parser->has_comma_after_range |= follows_comma && (days & (days - 1));
    parser->days |= days;
    take(parser, ":");
    return true;
}

bool timetable_parse(const char *text, struct timetable *timetable, struct error *err)
{
    struct parser parser = {.at = text, .err = err};
    bool follows_comma = false, has_part = false;

    if (strlen(text) > TEXT_MOST_BYTES)
        return error_set(err, ERR_INVALID, "a timetable is limited to %d bytes", TEXT_MOST_BYTES);
    take(&parser, "always");
    if (!*after_spaces(parser.at)) {
        *timetable = (struct timetable){0};
        return true;
    }
    parser.at = parser.rule = after_spaces(text);
    memset(parser.timetable.closed, 0xff, sizeof parser.timetable.closed);
    while (*(parser.at = after_spaces(parser.at))) {
        if (take(&parser, ";") || take(&parser, "\n")) {
            end_rule(&parser);
        } else if (take(&parser, ",") || take(&parser, "&") || take(&parser, "and")) {
            follows_comma = true;
        } else {
            if (!read_part(&parser, follows_comma))
                return false;
            follows_comma = false;
            has_part = true;
        }
    }
    parser.part = text;
    if (!has_part)
        return refuse(&parser, "names no day and no time", EXAMPLE);
    end_rule(&parser);
    *timetable = parser.timetable;
    return true;
}

static int minute_of_week(const struct tm *local)
{
    return (local->tm_wday + 6) % 7 * DAY_MINUTES + local->tm_hour * 60 + local->tm_min;
}

static bool is_open(const struct timetable *timetable, int minute)
{
    return !(timetable->closed[minute / 8] >> minute % 8 & 1);
}

bool timetable_allows(const struct timetable *timetable, const struct tm *local)
{
    return is_open(timetable, minute_of_week(local));
}

struct word timetable_next_opening(const struct timetable *timetable, const struct tm *local)
{
    int minute = minute_of_week(local);

    for (int i = 0; i < TIMETABLE_MINUTES && !is_open(timetable, minute); i++)
        minute = (minute + 1) % TIMETABLE_MINUTES;
    return word_printf("%.3s %02d:%02d", day_names[minute / DAY_MINUTES], minute / 60 % 24,
                       minute % 60);
}
