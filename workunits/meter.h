/* One progress bar for the bytes of any number of files. What need not be moved, because an earlier
 * try moved it, comes off the total, so that the rate and the time left are true. */
#pragma once

#include "common/http.h"
#include "workunits/progress.h"

/* Start from {"uploading", .total_bytes = N}, and end with progress_clear(&meter.bar). */
struct meter {
    const char *note;
    int64_t total_bytes, done_bytes;
    struct progress bar;

    /* Of the file that is under way: */
    struct http *http;
    int64_t size_bytes, began_at_bytes, spared_bytes;
    int64_t reached_bytes; /* what the far end is known to have; its mover raises this */
};

/* Between these two, all that `http` moves counts as part of the file. */
void meter_begin_file(struct meter *meter, struct http *http, int64_t size_bytes);
void meter_end_file(struct meter *meter);
/* For a file that is there already. */
void meter_spare(struct meter *meter, int64_t size_bytes);
