#include "server/schedule/match.h"

#include "common/protocol.h"

#define GREATEST_ALLOWANCE 1024
#define FIRST_REST_MS INT64_C(60000)
#define MOST_REST_DOUBLINGS 10
#define SMALL_BYTES (64 * MIB)

enum match match_device(const struct manifest *manifest, int64_t memory_bytes,
                        uint32_t bundle_formats, const struct device *device)
{
    if (!(bundle_formats >> manifest->format & 1) ||
        (manifest->program && !(bundle_formats & FORMATS_PROGRAMS)) ||
        !manifest_has_code_for(manifest, device))
        return MATCH_NO_CODE;
    return memory_bytes <= device->memory_bytes ? MATCH_YES : MATCH_NO_MEMORY;
}

int match_allowance(int allowance, int agreed_count, bool has_lapsed)
{
    const int earned = LESSER(allowance + agreed_count, GREATEST_ALLOWANCE);

    return has_lapsed ? GREATER(earned / 2, 1) : earned;
}

int64_t match_pace_ms(int64_t pace_ms, int64_t latest_ms)
{
    return GREATER(GREATER(latest_ms, 1), (3 * pace_ms + latest_ms) / 4);
}

int64_t match_duplicate_left_ms(int64_t pace_ms, int64_t straggler_age_ms)
{
    return GREATER(3 * pace_ms - straggler_age_ms, 0);
}

int64_t match_rest_left_ms(int64_t troubles, int64_t since_latest_ms)
{
    /* A clock that has been set back ends the rest. */
    if (troubles < 2 || since_latest_ms < 0)
        return 0;
    return GREATER((FIRST_REST_MS << LESSER(troubles - 2, MOST_REST_DOUBLINGS)) - since_latest_ms,
                   0);
}

int64_t match_size_class(int64_t memory_bytes)
{
    const int64_t size = GREATER(memory_bytes, SMALL_BYTES);
    const int64_t top_bit = 63 - __builtin_clzll((uint64_t)size);

    return 16 * top_bit + (size >> (top_bit - 4) & 15);
}
