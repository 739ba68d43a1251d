#include "agent/idle/load.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/os/kernel_file.h"
#include "common/file.h"

#define WINDOW_MS 5000
/* Samples are kept this far apart, so that they span the window however often we look. */
#define SPACING_MS 750
/* Over less, a few ticks would decide; over more, the figure would not be about now. */
#define SHORTEST_MS 500
#define LONGEST_MS 30000
#define TICKS_MOST (INT64_C(1) << 48)

/* The columns of /proc/stat. Guests' time follows, but is already part of user and nice. */
enum {
    USER,
    NICE,
    SYSTEM,
    IDLE,
    IOWAIT,
    IRQ,
    SOFTIRQ,
    STEAL,
    COLUMNS
};

static bool read_times(const char *root, struct load_sample *sample)
{
    const int64_t ticks_per_s = sysconf(_SC_CLK_TCK);
    int64_t busy = 0, total = 0;
    char line[256];

    kernel_file_read(AT_FDCWD, path_printf("%s/proc/stat", root).text, line, sizeof line);
    if (!text_starts_with(line, "cpu "))
        return false;
    char *at = line + 4, *end;
    for (int column = 0; column < COLUMNS; column++, at = end) {
        const int64_t ticks = strtoll(at, &end, 10);

        if ((end == at && column <= IDLE) || ticks < 0 || ticks > TICKS_MOST)
            return false;
        total += ticks;
        if (column != IDLE && column != IOWAIT && column != STEAL)
            busy += ticks;
    }
    sample->busy_ms = busy * 1000 / ticks_per_s;
    sample->total_ms = total * 1000 / ticks_per_s;
    return true;
}

static int percent_between(const struct load_sample *from, const struct load_sample *to)
{
    const int64_t total_ms = to->total_ms - from->total_ms;
    const int64_t others_ms = (to->busy_ms - from->busy_ms) - (to->own_ms - from->own_ms);

    if (total_ms <= 0 || to->at_ms - from->at_ms < SHORTEST_MS)
        return -1;
    return (int)(100 * (double)LESSER(GREATER(others_ms, 0), total_ms) / (double)total_ms + 0.5);
}

static void drop_oldest(struct load *load)
{
    memmove(load->samples, load->samples + 1, --load->sample_count * sizeof load->samples[0]);
}

void load_look(struct load *load, const char *root, int64_t now_ms, int64_t own_cpu_ms)
{
    struct load_sample sample = {.at_ms = now_ms, .own_ms = own_cpu_ms};

    load->percent = -1;
    if (!read_times(root, &sample))
        return;
    if (load->sample_count) {
        const struct load_sample *last = &load->samples[load->sample_count - 1];

        if (sample.busy_ms < last->busy_ms || now_ms - last->at_ms > LONGEST_MS)
            load->sample_count = 0;
        else
            sample.own_ms = GREATER(sample.own_ms, last->own_ms);
    }
    while (load->sample_count > 1 && now_ms - load->samples[1].at_ms > WINDOW_MS - SPACING_MS / 2)
        drop_oldest(load);
    if (load->sample_count) {
        load->percent = percent_between(&load->samples[0], &sample);
        if (now_ms - load->samples[load->sample_count - 1].at_ms < SPACING_MS)
            return;
    }
    if (load->sample_count == LOAD_SAMPLES)
        drop_oldest(load);
    load->samples[load->sample_count++] = sample;
}
