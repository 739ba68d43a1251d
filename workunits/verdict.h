/* What one of `lull test --check`'s checks has to say, as JSON and for people:
 * {"check", "status", "detail", "findings": [{"message", "advice", "buffer", "tolerance"}]}. */
#pragma once

#include "common/compare.h"

json_t *verdict_new(const char *check);
/* Each says what was done, or why not. A verdict with a finding has failed, whatever else. */
void verdict_pass(json_t *verdict, const char *format, ...) PRINTF_LIKE(2);
void verdict_skip(json_t *verdict, const char *format, ...) PRINTF_LIKE(2);
/* `buffer` may be NULL. Returns the finding, which stays the verdict's. */
json_t *verdict_find(json_t *verdict, const char *buffer, const char *advice, const char *format,
                     ...) PRINTF_LIKE(4);
/* Where rounding may explain the difference, a tolerance takes the place of the advice. */
void verdict_find_difference(json_t *verdict, const char *buffer, const char *advice,
                             const char *circumstance, const struct difference *difference);
bool verdict_has_failed(const json_t *verdict);
bool verdict_was_skipped(const json_t *verdict);
void verdict_print(const json_t *verdict);
