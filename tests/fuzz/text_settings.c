#include <stdlib.h>
#include <string.h>

#include "agent/idle/timetable.h"
#include "agent/pauses.h"
#include "common/settings.h"
#include "tests/fuzz/text.h"

#define PART "GPU-1"
#define AT(field) offsetof(struct values, field)

struct values {
    char name[SETTING_TEXT_BYTES], list[SETTING_TEXT_BYTES];
    int64_t n;
    bool flag;
    int kind;
};

static const char *const kinds[] = {"folder", "s3", NULL};
static const struct setting table[] = {
    {"name", SETTING_TEXT, AT(name), "lull", .help = ""},
    {"list", SETTING_TEXT, AT(list), "", "", .is_list = true},
    {"n", SETTING_NUMBER, AT(n), "5", "", .least = 1, .greatest = 1000},
    {"flag", SETTING_SWITCH, AT(flag), "no", .help = ""},
    {"kind", SETTING_CHOICE, AT(kind), "folder", "", .choices = kinds},
    {0},
};

/* What lies outside the parts, and one part. */
static bool parse(const struct settings_file *file, struct values values[2], struct error *err)
{
    struct settings_parts parts = {0};

    for (int i = 0; i < 2; i++) {
        settings_preset(table, &values[i]);
        if (!settings_parse(file, i ? PART : NULL, table, &values[i], i ? NULL : &parts, err))
            return false;
        REQUIRE(values[i].n >= 1 && values[i].n <= 1000 && values[i].kind >= 0 &&
                values[i].kind < 2);
    }
    return true;
}

static bool same_values(const struct values *a, const struct values *b)
{
    return text_equal(a->name, b->name) && text_equal(a->list, b->list) && a->n == b->n &&
           a->flag == b->flag && a->kind == b->kind;
}

/* An edit is refused, or it sets that value and no other. `values` follows the file. Returns
 * whether that can still be read. */
static bool check_edit(struct settings_file *file, struct values values[2], int part,
                       const struct setting *setting, const char *value)
{
    struct values scratch, after[2];
    struct error err = {0};

    if (!fuzz_outcome(
            settings_edit(file, part ? PART : NULL, table, setting->name, value, &scratch, &err),
            &err))
        return true;
    REQUIRE_OK(settings_assign(setting, value ? value : setting->preset, &values[part], &err), err);
    if (!parse(file, after, &err)) {
        /* The comment beside a list was kept. The agent reads an edit back before it saves it. */
        REQUIRE_OK(setting->is_list && (strstr(err.message, "a semicolon after a space") ||
                                        strstr(err.message, "no quotes")),
                   err);
        return false;
    }
    REQUIRE(same_values(&after[0], &values[0]) && same_values(&after[1], &values[1]));
    return true;
}

/* Spaces around a value are no part of it. */
static char *value_of(struct input line)
{
    while (line.size && line.bytes[0] == ' ')
        input_byte(&line);
    char *value = input_string(line);
    for (size_t size = strlen(value); size && value[size - 1] == ' '; size--)
        value[size - 1] = '\0';
    return value;
}

bool fuzz_settings(struct input input)
{
    char *value = value_of(input_line(&input));
    const struct path path = fuzz_file("settings.conf", input.bytes, input.size);
    struct settings_file file = {path.text, .part_prefix = "GPU-"};
    struct values values[2];
    struct error err = {0};
    const bool ok = fuzz_outcome(settings_load(&file, &err) && parse(&file, values, &err), &err);

    /* The first three settings, outside the part and then within it. */
    for (int i = 0; ok && i < 6; i++)
        if (!check_edit(&file, values, i / 3, &table[i % 3], value[0] == '-' ? NULL : value))
            break;
    text_free(&file.text);
    free(value);
    return ok;
}

static void check_next_opening(const struct timetable *timetable, int start)
{
    static const char *const days[] = {"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"};
    const struct tm from = {
        .tm_wday = start / 1440, .tm_hour = start / 60 % 24, .tm_min = start % 60};
    struct tm at = from;

    for (int i = 1; !timetable_allows(timetable, &at); i++) {
        const int minute = (start + i) % TIMETABLE_MINUTES;

        /* An owner who gives hours means to allow some. */
        REQUIRE(i < TIMETABLE_MINUTES);
        at.tm_wday = minute / 1440;
        at.tm_hour = minute / 60 % 24;
        at.tm_min = minute % 60;
    }
    REQUIRE(text_equal(timetable_next_opening(timetable, &from).text,
                       word_printf("%s %02d:%02d", days[at.tm_wday], at.tm_hour, at.tm_min).text));
}

/* One more rule opens its hours, and changes no other. */
static void check_added_rule(const char *text, struct timetable timetable)
{
    struct text longer = {0};
    struct timetable again;
    struct error err;

    text_printf(&longer, "mon 00:00-00:08; %s", text);
    timetable.closed[0] = 0;
    if (timetable_parse(longer.bytes, &again, &err))
        REQUIRE(memcmp(&again, &timetable, sizeof again) == 0 ||
                !text[strspn(text, " \t\r\xc2\xa0\xe2\x80\xaf")]);
    else
        REQUIRE_OK(strcasestr(text, "always") || strstr(err.message, "limited to"), err);
    text_free(&longer);
}

bool fuzz_timetable(struct input input)
{
    char *text = input_string(input);
    struct timetable timetable = {{1, 2, 3}};
    struct error err = {0};
    const bool ok = fuzz_outcome(timetable_parse(text, &timetable, &err), &err);

    if (ok) {
        check_next_opening(&timetable, (int)(input.size * 617 % TIMETABLE_MINUTES));
        check_added_rule(text, timetable);
    } else {
        REQUIRE(memcmp(&timetable, &(struct timetable){{1, 2, 3}}, sizeof timetable) == 0);
        REQUIRE(fuzz_is_printable(err.message));
    }
    free(text);
    return ok;
}

bool fuzz_duration(struct input input)
{
    char *text = input_string(input);
    struct error err = {0};
    int64_t duration_ms;
    const bool ok = fuzz_outcome(pauses_parse_duration(text, &duration_ms, &err), &err);

    REQUIRE(!ok || (duration_ms >= 1 && duration_ms <= PAUSE_LONGEST_MS));
    free(text);
    return ok;
}
