/* Which work suits a device, and how much of it. These do no I/O. */
#pragma once

#include "common/manifest.h"

#define SIZE_CLASSES 1024

enum match {
    MATCH_YES,
    MATCH_NO_CODE, /* the bundle has none for this device, or is in a format that the agent lacks */
    MATCH_NO_MEMORY,
};

enum match match_device(const struct manifest *manifest, int64_t memory_bytes,
                        uint32_t bundle_formats, const struct device *device);
/* How many tasks a device may hold from now on. That starts small, so that a host that never
 * finishes anything holds up little. It grows with each report that others agree with, and is
 * halved by a lapse: tasks that expired, or a report that was wrong. */
int match_allowance(int allowance, int agreed_count, bool has_lapsed);
/* What a device's next task will take, given its latest. Quick to rise and slow to fall, so that a
 * host does not take more than it can do. */
int64_t match_pace_ms(int64_t pace_ms, int64_t latest_ms);
/* How much longer a unit is kept from a device that has had trouble with it. Otherwise it would
 * come first every time, and hold up its batch. Once may be chance, and costs nothing. */
int64_t match_rest_left_ms(int64_t troubles, int64_t since_latest_ms);
/* How much longer a duplicate is kept from a device, which should be much quicker than the
 * straggler has proved. One whose pace is not known gets the benefit of the doubt. */
int64_t match_duplicate_left_ms(int64_t pace_ms, int64_t straggler_age_ms);
/* Units in one class differ in memory by a sixteenth at most, apart from the small ones. */
int64_t match_size_class(int64_t memory_bytes);
