/* The thread that finds the GPUs, always through a fresh process. It looks again for as long as
 * there is none or one is missing, if a project is joined, and whenever a runner cannot start. */
#include <stdlib.h>

#include "agent/work/threads.h"
#include "agent/work/warden.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"

#define LONGEST_GAP_MS 60000

static void set_absent(struct station *station, const char *why)
{
    station->sample.is_present = false;
    text_copy_printable(station->sample.trouble, sizeof station->sample.trouble, why);
}

struct station *scout_station_for(struct agent *agent, const struct device *device)
{
    struct station *station = station_find(agent, device->id);
    struct error err;

    if (station || agent->station_count == HOST_MAX_DEVICES || agent->is_stopping)
        return station;
    station = &agent->stations[agent->station_count];
    *station = (struct station){agent, .sample.device = *device, .wake = {-1}};
    if (!wake_open(&station->wake, &err) || !wake_open(&station->lookout_wake, &err)) {
        log_line("Cannot use %s: %s.", device->model, err.message);
        wake_close(&station->wake);
        return NULL;
    }
    agent->station_count++;
    set_absent(station,
               device->kind == DEVICE_CPU ? "cpu_threads is 0" : "the driver does not see it");
    /* Until the warden's first look. */
    finding_say(&station->findings[SOURCE_HEALTH], FINDING_BLOCKS, "%s", station->sample.trouble);
    station->verdict = &station->findings[SOURCE_HEALTH];
    station->blocked_ms = clock_monotonic_ms();
    station->thread = thread_start(station_work, station);
    if (device->kind == DEVICE_CUDA)
        station->lookout = thread_start(lookout_watch, station);
    return station;
}

static void welcome(struct agent *agent, const struct device *device)
{
    struct station *station = scout_station_for(agent, device);

    if (!station)
        return;
    station->sample.device = *device;
    if (station->sample.is_present)
        return;
    log_line("Using %s (%s).", device->model, device->id);
    station->sample.is_present = true;
    station->sample.trouble[0] = '\0';
    station->trouble_backoff = (struct backoff){0};
    wake_up(&station->lookout_wake);
    agent_tell_servers(agent);
}

void scout_note_cpu(struct agent *agent)
{
    struct station *station = station_find(agent, CPU_DEVICE_ID);

    if (agent_cpu_threads(agent) > 0 && !(station && station->sample.is_present)) {
        const struct device cpu = device_of_cpu();

        welcome(agent, &cpu);
    } else if (station && agent_cpu_threads(agent) == 0) {
        set_absent(station, "cpu_threads is 0");
    }
    warden_review(agent);
}

/* Returns whether every GPU that we have known is there. */
static bool take_list(struct agent *agent, const struct device *gpus, int count,
                      const struct error *failure)
{
    bool has_all = count > 0;

    if (count == 0 && !text_equal(agent->no_gpu.message, failure->message))
        log_line("No GPU can be used: %s. Looking again from time to time.", failure->message);
    agent->no_gpu = count ? (struct error){0} : *failure;
    for (int i = 0; i < count; i++)
        welcome(agent, &gpus[i]);
    for (struct station *station = agent->stations;
         station < agent->stations + agent->station_count; station++) {
        bool is_listed = station->sample.device.kind != DEVICE_CUDA;

        for (int i = 0; i < count; i++)
            is_listed |= text_equal(gpus[i].id, station->sample.device.id);
        if (!is_listed && station->sample.is_present)
            agent_tell_servers(agent);
        if (!is_listed)
            set_absent(station, count ? "the driver does not see it" : failure->message);
        has_all &= is_listed;
    }
    agent->has_scouted = true;
    agent_notify(agent);
    warden_review(agent);
    return has_all;
}

void *scout_look(void *context)
{
    struct device *gpus = memory_new(HOST_MAX_DEVICES, sizeof *gpus);
    struct agent *agent = context;
    struct backoff backoff = {0};
    struct error err;
    int count;

    agent_lock(agent);
    while (!agent->is_stopping) {
        const int64_t due_ms =
            agent->has_scouted && !agent->project_count ? INT64_MAX : backoff.until_ms;

        if (!agent->must_scout && clock_monotonic_ms() < due_ms) {
            agent_doze(agent, &agent->scout_wake, due_ms);
            continue;
        }
        agent->must_scout = false;
        wake_await(&agent->scout_wake, 0);
        agent_unlock(agent);
        const bool is_cut_short =
            !runner_list_gpus(agent->scout_wake.fd, gpus, &count, &err) && err.code == ERR_GONE;
        agent_lock(agent);
        if (!is_cut_short)
            backoff = take_list(agent, gpus, count, &err) ? (struct backoff){0, INT64_MAX}
                                                          : agent_back_off(backoff, LONGEST_GAP_MS);
    }
    agent_unlock(agent);
    free(gpus);
    return NULL;
}
