/* The owner's pauses, kept in pauses.json so that they outlast a restart. They are timed on the
 * boot clock: the wall clock is only a hint for the next start, and cannot lengthen one. */
#pragma once

#include "common/device.h"

#define PAUSE_ENDLESS INT64_MAX
#define PAUSE_LONGEST_MS (366 * INT64_C(86400000))

struct pauses {
    struct pause {
        char device_id[NAME_BYTES]; /* "" for all */
        int64_t until_ms;
    } list[HOST_MAX_DEVICES + 1];
    int count;
};

/* 0 if the device is not paused. With "", only a pause of all counts. */
int64_t pauses_left_ms(const struct pauses *pauses, const char *device_id, int64_t boot_ms);
/* Unless `may_shorten`, a longer pause that is already there stays. */
bool pauses_add(struct pauses *pauses, const char *device_id, int64_t duration_ms, bool may_shorten,
                int64_t boot_ms, struct error *err);
/* "" ends them all. */
void pauses_end(struct pauses *pauses, const char *device_id);

bool pauses_equal(const struct pauses *a, const struct pauses *b);

/* What cannot be read counts as a pause of everything, and is logged. */
void pauses_read(const char *folder, struct pauses *pauses);
bool pauses_write(const char *folder, const struct pauses *pauses, struct error *err);
/* Takes "90s", "30m", "1.5 hours", "1h30m" or "2d". */
bool pauses_parse_duration(const char *text, int64_t *duration_ms, struct error *err);
