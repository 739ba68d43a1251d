#include "agent/idle/finding.h"

#include <stdarg.h>
#include <stdio.h>

void finding_say(struct finding *finding, enum finding_state state, const char *format, ...)
{
    va_list arguments;

    finding->state = state;
    finding->needs_fixing = false;
    va_start(arguments, format);
    vsnprintf(finding->text, sizeof finding->text, format, arguments);
    va_end(arguments);
}

void finding_settle(struct finding *finding, const char *past, int64_t settle_ms, int64_t now_ms)
{
    const int64_t left_ms = finding->blocked_ms + settle_ms - now_ms;

    if (finding->state >= FINDING_BLOCKS) {
        finding->blocked_ms = now_ms;
    } else if (finding->state == FINDING_CLEAR && finding->blocked_ms && left_ms > 0) {
        finding_say(finding, FINDING_BLOCKS, "%s a moment ago, so it waits %s more", past,
                    word_duration(left_ms).text);
    }
}

const struct finding *finding_first_block(const struct finding *findings, int count)
{
    const struct finding *first = NULL;

    for (const struct finding *finding = findings; finding < findings + count; finding++)
        if (finding->state > (first ? first->state : FINDING_CLEAR))
            first = finding;
    return first;
}

json_t *findings_to_json(const struct finding *findings, int count)
{
    static const char *const names[] = {"off", "clear", "blocks", "blocks"};
    json_t *json = json_object();

    for (const struct finding *finding = findings; finding < findings + count; finding++)
        json_object_set_new(json, finding->source,
                            json_pack("{ss so sb}", "state", names[finding->state], "detail",
                                      json_printable(finding->text), "needs_fixing",
                                      finding->needs_fixing));
    return json;
}
