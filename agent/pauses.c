#include "agent/pauses.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "agent/formats.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"

static int64_t left_of(const struct pause *pause, int64_t boot_ms)
{
    return pause->until_ms == PAUSE_ENDLESS ? PAUSE_ENDLESS : GREATER(pause->until_ms - boot_ms, 0);
}

int64_t pauses_left_ms(const struct pauses *pauses, const char *device_id, int64_t boot_ms)
{
    int64_t left_ms = 0;

    for (const struct pause *pause = pauses->list; pause < pauses->list + pauses->count; pause++)
        if (!pause->device_id[0] || text_equal(pause->device_id, device_id))
            left_ms = GREATER(left_ms, left_of(pause, boot_ms));
    return left_ms;
}

bool pauses_add(struct pauses *pauses, const char *device_id, int64_t duration_ms, bool may_shorten,
                int64_t boot_ms, struct error *err)
{
    const int64_t until_ms = duration_ms == PAUSE_ENDLESS ? PAUSE_ENDLESS : boot_ms + duration_ms;
    int at = 0;

    for (int i = pauses->count; i-- > 0;)
        if (left_of(&pauses->list[i], boot_ms) == 0)
            pauses->list[i] = pauses->list[--pauses->count];
    while (at < pauses->count && !text_equal(pauses->list[at].device_id, device_id))
        at++;
    if (at == COUNT_OF(pauses->list))
        return error_set(err, ERR_TOO_LARGE, "too many devices are paused; resume first");
    if (at == pauses->count)
        pauses->list[pauses->count++] = (struct pause){0};
    struct pause *pause = &pauses->list[at];
    text_copy_printable(pause->device_id, sizeof pause->device_id, device_id);
    pause->until_ms = may_shorten ? until_ms : GREATER(pause->until_ms, until_ms);
    return true;
}

void pauses_end(struct pauses *pauses, const char *device_id)
{
    for (int i = pauses->count; i-- > 0;)
        if (!device_id[0] || text_equal(pauses->list[i].device_id, device_id))
            pauses->list[i] = pauses->list[--pauses->count];
}

bool pauses_equal(const struct pauses *a, const struct pauses *b)
{
    return a->count == b->count &&
           memcmp(a->list, b->list, (size_t)a->count * sizeof *a->list) == 0;
}

static bool read_pause(const json_t *json, struct pauses *pauses, struct error *err)
{
    int64_t left_ms = PAUSE_ENDLESS, saved_ms;
    char device_id[NAME_BYTES];

    if (!json_get_text(json, "device", device_id, sizeof device_id, err))
        return false;
    if (json_has(json, "left_ms")) {
        if (!json_get_integer(json, "left_ms", 0, PAUSE_LONGEST_MS, &left_ms, err) ||
            !json_get_integer(json, "saved_ms", 0, INT64_MAX, &saved_ms, err))
            return false;
        left_ms -= LESSER(GREATER(clock_wall_ms() - saved_ms, 0), left_ms);
    }
    return pauses_add(pauses, device_id, left_ms, true, clock_boot_ms(), err);
}

void pauses_read(const char *folder, struct pauses *pauses)
{
    const struct path path = path_join(folder, PAUSES_FILE);
    json_t *json, *list = NULL;
    struct error err;

    pauses->count = 0;
    if (!file_exists(path.text))
        return;
    bool ok = json_read_file(path.text, 64 * KIB, &json, &err) &&
              json_check_format(json, PAUSES_FORMAT, &err) &&
              json_get_array(json, "pauses", COUNT_OF(pauses->list), &list, &err);
    for (size_t i = 0; ok && i < json_array_size(list); i++)
        ok = read_pause(json_array_get(list, i), pauses, &err);
    json_decref(json);
    if (ok)
        return;
    log_line("Counting as paused, since %s cannot be read: %s", path.text, err.message);
    *pauses = (struct pauses){{{"", PAUSE_ENDLESS}}, 1};
}

bool pauses_write(const char *folder, const struct pauses *pauses, struct error *err)
{
    json_t *list = json_array(),
           *json = json_pack("{si so}", "format", PAUSES_FORMAT, "pauses", list);

    for (const struct pause *pause = pauses->list; pause < pauses->list + pauses->count; pause++)
        json_array_append_new(list,
                              pause->until_ms == PAUSE_ENDLESS
                                  ? json_pack("{ss}", "device", pause->device_id)
                                  : json_pack("{ss sI sI}", "device", pause->device_id, "left_ms",
                                              (json_int_t)left_of(pause, clock_boot_ms()),
                                              "saved_ms", (json_int_t)clock_wall_ms()));
    const bool ok = json_write_file(path_join(folder, PAUSES_FILE).text, json, 0644, err);
    json_decref(json);
    return ok;
}

static int64_t unit_ms(const char *word, size_t size)
{
    static const struct {
        const char *name;
        int64_t ms;
    } units[] = {{"seconds", 1000},  {"secs", 1000},   {"minutes", 60000}, {"mins", 60000},
                 {"hours", 3600000}, {"hrs", 3600000}, {"days", 86400000}, {"weeks", 604800000}};

    for (size_t i = 0; size && i < COUNT_OF(units); i++)
        if (strncasecmp(units[i].name, word, size) == 0)
            return units[i].ms;
    return 0;
}

bool pauses_parse_duration(const char *text, int64_t *duration_ms, struct error *err)
{
    const char *at = text + strspn(text, " ");
    double total_ms = 0;

    do {
        const size_t digits = strspn(at, "0123456789.");
        const struct word number = word_printf("%.*s", (int)LESSER(digits, 30), at);
        char *rest;
        const double amount = strtod(number.text, &rest);
        const char *word = at + digits + strspn(at + digits, " ");

        for (at = word; isalpha((unsigned char)*at);)
            at++;
        if (digits == 0 || *rest || !unit_ms(word, (size_t)(at - word)))
            return error_set(err, ERR_USAGE,
                             "\"%.60s\" is not a length of time, such as 90s, 30m, 2h or 1d", text);
        total_ms += amount * (double)unit_ms(word, (size_t)(at - word));
        at += strspn(at, " ");
    } while (*at);
    if (total_ms < 1 || total_ms > (double)PAUSE_LONGEST_MS)
        return error_set(err, ERR_USAGE,
                         "a length of time is from a moment to a year, not \"%.60s\"", text);
    *duration_ms = (int64_t)total_ms;
    return true;
}
