/* The thread that watches one GPU, through `lull-runner watch`. That process is large, so it stays
 * only while the GPU is ours or about to be. While others have the GPU, one takes a short look now
 * and then; while there is no work, or the owner is at the machine, there is none. */
#include <stdlib.h>

#include "agent/os/family.h"
#include "agent/work/threads.h"
#include "agent/work/warden.h"
#include "common/clock.h"

#define FIRST_ANSWER_MS 20000
/* Another program's start can hold NVML up for a second. */
#define SILENCE_MS 5000
#define LEAST_LOOK_GAP_MS 200
#define LONGEST_LOOK_GAP_MS 60000

struct lookout {
    struct station *station;
    struct runner watcher;
    bool is_close, has_answered;
    int settings_version; /* at the last look */
    int64_t heard_ms;
    struct backoff backoff;
    struct gpu_sample sample;
};

static bool is_for_owner(const struct station *station)
{
    return device_policy_needs_watch(&station->agent->settings, station_is_always(station),
                                     &station->sample.device);
}

static bool is_of_use(const struct station *station)
{
    const struct device_limits *limits =
        agent_settings_limits(&station->agent->settings, station->sample.device.id);

    return station->sample.is_present &&
           (is_for_owner(station) || limits->max_gpu_celsius || limits->max_gpu_watts);
}

static bool should_stay(const struct station *station)
{
    return is_of_use(station) &&
           (station->runner || (station->wants_device && warden_admits(station)));
}

/* A look costs tens of milliseconds of CPU, and whoever has played for an hour will play on. */
static int64_t look_gap_ms(const struct lookout *lookout)
{
    const struct station *station = lookout->station;
    const int64_t gap_ms = GREATER(1000 * station->agent->settings.settle_seconds,
                                   (lookout->heard_ms - station->blocked_ms) / 4);

    return LESSER(GREATER(gap_ms, LEAST_LOOK_GAP_MS), LONGEST_LOOK_GAP_MS);
}

static int64_t next_look_ms(const struct lookout *lookout)
{
    const struct station *station = lookout->station;
    const struct agent_settings *settings = &station->agent->settings;
    const struct device_sample *sample = &station->sample;

    if (!is_of_use(station))
        return INT64_MAX;
    if (lookout->settings_version != station->agent->settings_version &&
        station->verdict == &station->findings[SOURCE_HEAT])
        return 0;
    if (should_stay(station) || !sample->use.sampled_ms || sample->watch_problem[0])
        return lookout->backoff.until_ms;
    if (station->verdict == &station->findings[SOURCE_GPU_USE] ||
        station->verdict == &station->findings[SOURCE_HEAT])
        return lookout->heard_ms + look_gap_ms(lookout);
    /* Memory that others held may be free again, and no work would come to make us look. */
    return !station->verdict && (station->lacks_memory ||
                                 device_policy_free_bytes(settings, sample) <
                                     device_policy_most_bytes(settings, &sample->device) / 8 * 7)
               ? lookout->heard_ms + LONGEST_LOOK_GAP_MS
               : INT64_MAX;
}

static void dismiss(struct lookout *lookout, const struct error *failure)
{
    struct station *station = lookout->station;

    station->sample.is_watched = false;
    /* The whole driver may have gone, and no runner will start to find that out. */
    if (failure && !station->sample.watch_problem[0]) {
        station->agent->must_scout = true;
        wake_up(&station->agent->scout_wake);
    }
    if (failure) {
        text_copy_printable(station->sample.watch_problem, sizeof station->sample.watch_problem,
                            failure->message);
        lookout->backoff = agent_back_off(lookout->backoff, BACKOFF_LONGEST_MS);
    }
    warden_review(station->agent);
    agent_unlock(station->agent);
    runner_stop(&lookout->watcher);
    agent_lock(station->agent);
    station->watcher_pid = 0;
}

static void summon(struct lookout *lookout)
{
    struct station *station = lookout->station;
    const struct device device = station->sample.device;
    struct error err;

    lookout->is_close = is_for_owner(station);
    lookout->has_answered = false;
    lookout->settings_version = station->agent->settings_version;
    lookout->heard_ms = clock_monotonic_ms();
    const char *argv[] = {NULL, "watch", device.id, lookout->is_close ? "--closely" : NULL, NULL};
    agent_unlock(station->agent);
    const bool ok = runner_spawn(&lookout->watcher, argv, &err);
    agent_lock(station->agent);
    station->watcher_pid = lookout->watcher.pid;
    if (!ok)
        dismiss(lookout, &err);
}

/* A program's processes are not its runner, and may come at any time. */
static void recognise_program(struct lookout *lookout)
{
    struct station *station = lookout->station;

    for (int i = 0; i < lookout->sample.process_count; i++) {
        const int64_t pid = lookout->sample.processes[i].pid;

        if (!gpu_use_knows(&station->sample.use, pid) && family_has(station->runner_pid, pid))
            gpu_use_expect_runner(&station->sample.use, pid);
    }
}

static void take_sample(struct lookout *lookout)
{
    struct station *station = lookout->station;
    struct device_sample *sample = &station->sample;
    const struct agent_settings *settings = &station->agent->settings;
    const struct device_limits *limits = agent_settings_limits(settings, sample->device.id);
    const int64_t free_bytes = device_policy_free_bytes(settings, sample);

    lookout->heard_ms = clock_monotonic_ms();
    lookout->has_answered = true;
    lookout->backoff = (struct backoff){0};
    /* This watcher lists no processes, and is about to be replaced by one that does. */
    if (!lookout->is_close && is_for_owner(station))
        return;
    gpu_sample_from_json(lookout->watcher.packet.json, &lookout->sample);
    if (station->has_program)
        recognise_program(lookout);
    gpu_use_step(&sample->use, &lookout->sample, lookout->heard_ms);
    if (lookout->sample.has_new_gauges)
        governor_step(&sample->governor,
                      &(struct governor_input){sample->use.celsius, sample->use.watts,
                                               limits->max_gpu_celsius, limits->max_gpu_watts,
                                               station->running != NULL},
                      lookout->heard_ms);
    if (!sample->is_watched)
        wake_up(&station->wake);
    sample->is_watched = true;
    sample->watch_problem[0] = '\0';
    warden_review(station->agent);
    if (device_policy_free_bytes(settings, sample) <= free_bytes)
        return;
    station_ask_again(station);
    wake_up(&station->wake);
}

static void hear(struct lookout *lookout)
{
    struct station *station = lookout->station;
    const int64_t patience_ms = lookout->has_answered ? SILENCE_MS : FIRST_ANSWER_MS;
    struct error err;

    agent_unlock(station->agent);
    const bool has_packet =
        runner_await(&lookout->watcher, station->lookout_wake.fd, lookout->heard_ms + patience_ms);
    const bool ok = has_packet ? runner_receive(&lookout->watcher, &err) &&
                                     runner_check_greeting(&lookout->watcher, PACKET_GPU, &err)
                               : wake_await(&station->lookout_wake, 0) ||
                                     error_set(&err, ERR_SYSTEM, "NVML has not answered for %s",
                                               word_duration(patience_ms).text);
    agent_lock(station->agent);
    if (!ok)
        dismiss(lookout, &err);
    else if (has_packet)
        take_sample(lookout);
}

void *lookout_watch(void *context)
{
    struct lookout *lookout = memory_new(1, sizeof *lookout);
    struct station *station = lookout->station = context;
    struct agent *agent = station->agent;

    agent_lock(agent);
    while (!agent->is_quiet) {
        if (!lookout->watcher.pid && clock_monotonic_ms() < next_look_ms(lookout))
            agent_doze(agent, &station->lookout_wake, next_look_ms(lookout));
        else if (!lookout->watcher.pid)
            summon(lookout);
        else if (lookout->has_answered &&
                 (!should_stay(station) || lookout->is_close != is_for_owner(station)))
            dismiss(lookout, NULL);
        else
            hear(lookout);
    }
    agent_unlock(agent);
    runner_stop(&lookout->watcher);
    free(lookout);
    return NULL;
}
