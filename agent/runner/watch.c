#include "agent/runner/watch.h"

#include <string.h>

#include "agent/runner/nvml.h"
#include "common/channel.h"
#include "common/clock.h"

/* A program that starts allocates about 100 ms after NVML first lists it, and we need 70 to go. */
#define PROCESSES_MS 20

static bool lists_the_same(const struct gpu_sample *a, const struct gpu_sample *b)
{
    return a->process_count == b->process_count &&
           memcmp(a->processes, b->processes, (size_t)a->process_count * sizeof *a->processes) == 0;
}

bool watch_run(const char *device_id, bool is_close, struct error *err)
{
    struct gpu_sample sample = {0};
    struct nvml *nvml;
    int64_t gauged_ms = 0;

    if (!nvml_open(device_id, &nvml, err))
        return false;
    for (;;) {
        const int64_t now_ms = clock_monotonic_ms();
        const struct gpu_sample before = sample;

        if (!nvml_read_processes(nvml, &sample, err))
            return false;
        const bool has_changed = gauged_ms && !lists_the_same(&sample, &before);
        /* News of a process does not wait for the gauges. */
        sample.has_new_gauges =
            now_ms - gauged_ms >= (has_changed ? 2 : 1) * (int64_t)GPU_GAUGES_MS;
        if (sample.has_new_gauges) {
            nvml_read_gauges(nvml, &sample);
            gauged_ms = now_ms;
        }
        if ((has_changed || sample.has_new_gauges) &&
            !channel_send(CHANNEL_FD, PACKET_GPU, gpu_sample_to_json(&sample), NULL, 0, err))
            return false;
        clock_sleep_ms(clock_timeout_ms(now_ms + (is_close ? PROCESSES_MS : GPU_GAUGES_MS)));
    }
}
