/* Which work suits a device, and how much of it. These do no I/O. */
#pragma once

#include "common/manifest.h"

enum match {
    MATCH_YES,
    MATCH_NO_CODE, /* the bundle has none for this device, or is in a format that the agent lacks */
    MATCH_NO_MEMORY,
};

enum match match_device(const struct manifest *manifest, int64_t memory_bytes,
                        uint32_t bundle_formats, const struct device *device);
/* How many tasks a device may hold. It starts small, so that a host that never finishes anything
 * holds up little, and grows with each report that others agree with. */
int match_allowance(int64_t agreed_count);
/* How much longer a unit is kept from a device that has had trouble with it. Otherwise it would
 * come first every time, and hold up its batch. Once may be chance, and costs nothing. */
int64_t match_rest_left_ms(int64_t troubles, int64_t since_latest_ms);
/* Units in one class differ in memory by a sixteenth at most, apart from the small ones. */
int64_t match_size_class(int64_t memory_bytes);
