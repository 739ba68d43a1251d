#include "agent/idle/device_policy.h"

#include <inttypes.h>

#include "agent/pauses.h"

#define DESKTOP_LAUNCH_MS 2000
/* Long enough for the runner to have been killed, whichever thread looks next. */
#define NEWCOMER_URGENT_MS 1000
/* So that what is offered to servers does not change with every window that opens. */
#define MEMORY_STEP_BYTES (128 * MIB)

bool device_policy_needs_watch(const struct agent_settings *settings, bool is_always,
                               const struct device *device)
{
    return device->kind == DEVICE_CUDA && settings->watch_gpu && !is_always;
}

static void judge_pause(struct finding *finding, int64_t left_ms)
{
    if (left_ms == PAUSE_ENDLESS)
        finding_say(finding, FINDING_BLOCKS, "it is paused until \"lull-agent resume\"");
    else if (left_ms > 0)
        finding_say(finding, FINDING_BLOCKS, "it is paused for %s more",
                    word_duration(left_ms).text);
    else
        finding_say(finding, FINDING_CLEAR, "not paused");
}

static void judge_gpu_use(struct finding *finding, const struct agent_settings *settings,
                          const struct device_sample *sample, int64_t now_ms)
{
    const struct gpu_use *use = &sample->use;

    /* A GPU that we cannot see may be in use: the owner gets the benefit of the doubt. */
    if (sample->watch_problem[0]) {
        finding_say(finding, FINDING_BLOCKS,
                    "it cannot see who else uses the GPU (%.200s). To compute regardless: "
                    "\"lull-agent set watch_gpu no\"",
                    sample->watch_problem);
        finding->needs_fixing = true;
        return;
    }
    if (!use->sampled_ms) {
        finding_say(finding, FINDING_BLOCKS, "it is still looking at who uses the GPU");
        return;
    }
    if (use->newcomer_ms && now_ms - use->newcomer_ms < NEWCOMER_URGENT_MS)
        finding_say(finding, FINDING_URGENT,
                    "another program (process %" PRId64 ") is taking memory on the GPU",
                    use->newcomer_pid);
    else if (use->others_percent > settings->max_others_gpu_percent)
        finding_say(finding, FINDING_BLOCKS,
                    "other programs are using %d%% of the GPU, and the limit is %" PRId64 "%%",
                    use->others_percent, settings->max_others_gpu_percent);
    else if (use->video_percent > 0)
        finding_say(finding, FINDING_BLOCKS, "the GPU is encoding or decoding video");
    else if (!sample->is_watched)
        finding_say(finding, FINDING_CLEAR, "it was free %s ago, and is checked before any work",
                    word_duration(now_ms - use->sampled_ms).text);
    else
        finding_say(finding, FINDING_CLEAR, "other programs are using %d%% of the GPU%s",
                    use->others_percent,
                    use->is_blind
                        ? "; while lull runs, this driver shows only new programs and video"
                        : "");
    finding_settle(finding, "another program was using the GPU", 1000 * settings->settle_seconds,
                   now_ms);
}

static void judge_heat(struct finding *finding, const struct agent_settings *settings,
                       const struct device_sample *sample, int64_t now_ms)
{
    const struct device_limits *limits = agent_settings_limits(settings, sample->device.id);
    const struct governor *governor = &sample->governor;
    const bool is_gpu = sample->device.kind == DEVICE_CUDA;
    const int64_t max_celsius = is_gpu ? limits->max_gpu_celsius : settings->max_cpu_celsius;
    const int64_t max_watts = is_gpu ? limits->max_gpu_watts : 0;
    struct text readings = {0};

    if (max_celsius && governor->celsius > 0)
        text_printf(&readings, "%d C of at most %" PRId64, governor->celsius, max_celsius);
    if (max_watts && governor->watts > 0)
        text_add_item(&readings,
                      word_printf("%d W of at most %" PRId64, governor->watts, max_watts).text);
    if (!max_celsius && !max_watts)
        finding_say(finding, FINDING_OFF, "no limit is set");
    else if (!readings.size || sample->watch_problem[0])
        finding_say(finding, FINDING_OFF, "there is no reading");
    else if (governor->is_overwhelmed)
        finding_say(finding, FINDING_BLOCKS, "even at rest it %s (%s, when last read)",
                    max_watts && governor->watts > max_watts ? "draws too much" : "is too hot",
                    readings.bytes);
    else if (governor_percent(governor) < 100)
        finding_say(finding, FINDING_CLEAR, "%s, by working %d%% of the time", readings.bytes,
                    governor_percent(governor));
    else
        finding_say(finding, FINDING_CLEAR, "%s", readings.bytes);
    finding_settle(finding, "it was too hot, or drew too much,", 1000 * settings->settle_seconds,
                   now_ms);
    text_free(&readings);
}

void device_policy_judge(struct finding findings[DEVICE_SOURCES],
                         const struct agent_settings *settings, bool is_always,
                         const struct device_sample *sample, int64_t now_ms)
{
    static const char *const names[DEVICE_SOURCES] = {"pause", "gpu_use", "heat", "health"};
    struct finding *use = &findings[SOURCE_GPU_USE], *health = &findings[SOURCE_HEALTH];

    for (int i = 0; i < DEVICE_SOURCES; i++)
        findings[i].source = names[i];
    judge_pause(&findings[SOURCE_PAUSE], sample->pause_left_ms);
    if (sample->is_present && device_policy_needs_watch(settings, is_always, &sample->device))
        judge_gpu_use(use, settings, sample, now_ms);
    else
        finding_say(use, FINDING_OFF, "%s",
                    sample->device.kind != DEVICE_CUDA || !sample->is_present ? "there is no GPU"
                    : is_always ? "turned off by --always"
                                : "turned off by the setting watch_gpu");
    judge_heat(&findings[SOURCE_HEAT], settings, sample, now_ms);
    finding_say(health, sample->trouble[0] ? FINDING_BLOCKS : FINDING_CLEAR, "%s",
                sample->trouble[0] ? sample->trouble : "no trouble");
    health->needs_fixing = sample->trouble[0];
}

int64_t device_policy_most_bytes(const struct agent_settings *settings, const struct device *device)
{
    const int64_t limit_bytes =
        agent_settings_limits(settings, device->id)->gpu_memory_megabytes * MIB;

    return device->kind == DEVICE_CUDA && limit_bytes ? LESSER(limit_bytes, device->memory_bytes)
                                                      : device->memory_bytes;
}

int64_t device_policy_free_bytes(const struct agent_settings *settings,
                                 const struct device_sample *sample)
{
    const int64_t most_bytes = device_policy_most_bytes(settings, &sample->device);
    const int64_t free_bytes = GREATER(sample->use.free_bytes - DEVICE_CONTEXT_BYTES, 0);

    return !sample->use.free_bytes || free_bytes >= most_bytes
               ? most_bytes
               : free_bytes / MEMORY_STEP_BYTES * MEMORY_STEP_BYTES;
}

int device_policy_percent(const struct agent_settings *settings, const struct device_sample *sample)
{
    const int64_t wanted = sample->device.kind == DEVICE_CUDA
                               ? agent_settings_limits(settings, sample->device.id)->gpu_percent
                               : 100;

    /* The governor scales the owner's share, so that its first step already has an effect. */
    return (int)GREATER(wanted * governor_percent(&sample->governor) / 100, 1);
}

int64_t device_policy_launch_ms(const struct agent_settings *settings, const struct device *device,
                                bool has_desktop)
{
    const int64_t chosen_ms = agent_settings_limits(settings, device->id)->max_launch_ms;

    if (chosen_ms)
        return chosen_ms;
    return has_desktop && device->kind == DEVICE_CUDA ? DESKTOP_LAUNCH_MS : LAUNCH_ENDLESS_MS;
}
