#include "tests/bench/server_tally.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/json.h"

void tally_add_sync(struct tally *tally, int64_t duration_ns)
{
    if (tally->sync_count == tally->sync_capacity) {
        tally->sync_capacity = GREATER(1024, 2 * tally->sync_capacity);
        tally->sync_ns = memory_resize(tally->sync_ns, tally->sync_capacity, sizeof(int64_t));
    }
    tally->sync_ns[tally->sync_count++] = duration_ns;
}

static int compare_durations(const void *a, const void *b)
{
    const int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;

    return (first > second) - (first < second);
}

/* By nearest rank. */
static int64_t percentile_ns(const struct tally *tally, size_t percent)
{
    return tally->sync_count ? tally->sync_ns[(tally->sync_count * percent + 99) / 100 - 1] : 0;
}

void tally_print(struct tally *tally, int64_t parked, int64_t oldest_sync_ns)
{
    if (tally->sync_count)
        qsort(tally->sync_ns, tally->sync_count, sizeof(int64_t), compare_durations);
    const struct {
        const char *name;
        int64_t value;
    } fields[] = {
        {"syncs", (int64_t)tally->sync_count},
        {"tasks", tally->tasks},
        {"accepted", tally->accepted},
        {"refusals", tally->refusals},
        {"breaks", tally->breaks},
        {"handshakes", tally->handshakes},
        {"resumptions", tally->resumptions},
        {"wakes", tally->wakes},
        {"idle_wakes", tally->idle_wakes},
        {"parked", parked},
        {"median_ns", percentile_ns(tally, 50)},
        {"p99_ns", percentile_ns(tally, 99)},
        {"worst_ns", GREATER(percentile_ns(tally, 100), oldest_sync_ns)},
    };
    json_t *line = json_object();

    for (size_t i = 0; i < COUNT_OF(fields); i++)
        json_object_set_new(line, fields[i].name, json_integer(fields[i].value));
    json_print(line);
    fflush(stdout);
    json_decref(line);
    free(tally->sync_ns);
    *tally = (struct tally){0};
}
