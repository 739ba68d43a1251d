/* What one idle source says, in words that `status` can show. */
#pragma once

#include "common/json.h"

#define FINDING_BYTES 400

enum finding_state {
    FINDING_OFF,
    FINDING_CLEAR,
    FINDING_BLOCKS, /* finish the slice, save, and leave */
    FINDING_URGENT, /* free the memory first */
};

struct finding {
    const char *source;
    enum finding_state state;
    bool needs_fixing; /* by the owner, and the text says how */
    char text[FINDING_BYTES];
    int64_t blocked_ms; /* when it last had a cause to; 0 if never */
};

void finding_say(struct finding *finding, enum finding_state state, const char *format, ...)
    PRINTF_LIKE(3);
/* Leave at once, return slowly: a loading screen is not the end of a game. Call after finding_say;
 * `past` says what it was, as in "the GPU was in use". */
void finding_settle(struct finding *finding, const char *past, int64_t settle_ms, int64_t now_ms);
/* The first that is urgent, or else the first that blocks, or else NULL. */
const struct finding *finding_first_block(const struct finding *findings, int count);
json_t *findings_to_json(const struct finding *findings, int count);
