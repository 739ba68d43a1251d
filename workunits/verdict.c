#include "workunits/verdict.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/command.h"

/* Two runs show only a part of the spread that many hosts will. */
#define TOLERANCE_MARGIN 10

json_t *verdict_new(const char *check)
{
    return json_pack("{ss ss ss s[]}", "check", check, "status", "skipped", "detail", "",
                     "findings");
}

bool verdict_has_failed(const json_t *verdict)
{
    return json_array_size(json_object_get(verdict, "findings")) > 0;
}

bool verdict_was_skipped(const json_t *verdict)
{
    return text_equal(json_string_at(verdict, "status"), "skipped");
}

__attribute__((format(printf, 1, 0))) static json_t *sentence(const char *format, va_list values)
{
    char text[2 * ERROR_BYTES];

    vsnprintf(text, sizeof text, format, values);
    return json_printable(text);
}

static void settle(json_t *verdict, const char *status, json_t *detail)
{
    if (!verdict_has_failed(verdict))
        json_object_update_new(verdict, json_pack("{ss sO}", "status", status, "detail", detail));
    json_decref(detail);
}

void verdict_pass(json_t *verdict, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    settle(verdict, "passed", sentence(format, values));
    va_end(values);
}

void verdict_skip(json_t *verdict, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    settle(verdict, "skipped", sentence(format, values));
    va_end(values);
}

json_t *verdict_find(json_t *verdict, const char *buffer, const char *advice, const char *format,
                     ...)
{
    va_list values;

    va_start(values, format);
    json_t *message = sentence(format, values);
    va_end(values);
    json_t *finding =
        json_pack("{sO ss ss*}", "message", message, "advice", advice, "buffer", buffer);
    settle(verdict, "failed", message);
    json_array_append_new(json_object_get(verdict, "findings"), finding);
    return finding;
}

/* With no more digits than it is printed with. */
static double with_margin(double needed)
{
    return strtod(word_printf("%g", TOLERANCE_MARGIN * needed).text, NULL);
}

void verdict_find_difference(json_t *verdict, const char *buffer, const char *advice,
                             const char *circumstance, const struct difference *difference)
{
    const struct tolerance suggested = {true, with_margin(difference->needed.relative),
                                        with_margin(difference->needed.absolute)};
    struct text better = {0};

    if (difference->is_near)
        text_printf(&better,
                    "This is as small as rounding. If your science allows, give %s, or its fields "
                    "that differ, %s in app.json. Otherwise: ",
                    buffer, tolerance_format(suggested).text);
    text_add_string(&better, strstr(difference->text.bytes, "NaN, which never passes")
                                 ? "Write no NaN where there is a tolerance."
                                 : advice);
    json_t *finding =
        verdict_find(verdict, buffer, better.bytes, "%s, %s", circumstance, difference->text.bytes);
    if (difference->is_near)
        json_object_set_new(
            finding, "tolerance",
            json_pack("{sf sf}", "rtol", suggested.relative, "atol", suggested.absolute));
    text_free(&better);
}

void verdict_print(const json_t *verdict)
{
    const char *check = json_string_at(verdict, "check");
    const json_t *finding;
    size_t i;

    if (!verdict_has_failed(verdict))
        command_print("%-8s %-12s %s", json_string_at(verdict, "status"), check,
                      json_string_at(verdict, "detail"));
    json_array_foreach(json_object_get(verdict, "findings"), i, finding) {
        command_print("%-8s %-12s %s", "FAILED", check, json_string_at(finding, "message"));
        command_print("%-21s %s", "", json_string_at(finding, "advice"));
    }
}
