#include "agent/idle/gpu_use.h"

#include <string.h>

/* After a longer gap, a process that we do not know may have been at rest for hours. */
#define RECENT_MS 70000
#define GROWTH_BYTES (64 * MIB)
#define LISTING_DELAY_MS 1000
/* The whole GPU's load is a mean over up to a second, so ours shows in it for a while. */
#define AFTERGLOW_MS 2000

static void remember_own(struct gpu_use *use, int64_t pid)
{
    memmove(use->own_pids + 1, use->own_pids, sizeof use->own_pids - sizeof *use->own_pids);
    use->own_pids[0] = pid;
}

static bool is_own(const struct gpu_use *use, int64_t pid)
{
    for (int i = 0; pid && i < GPU_USE_OWN_PIDS; i++)
        if (use->own_pids[i] == pid)
            return true;
    return false;
}

void gpu_use_expect_runner(struct gpu_use *use, int64_t pid)
{
    if (pid) {
        use->runner_pid = pid;
        remember_own(use, pid);
        return;
    }
    use->has_runner = true;
    use->presumed_pid = 0;
    use->expects_until_ms = INT64_MAX;
}

void gpu_use_note_context(struct gpu_use *use, int64_t now_ms)
{
    use->expects_until_ms = LESSER(use->expects_until_ms, now_ms + LISTING_DELAY_MS);
}

void gpu_use_note_exit(struct gpu_use *use, int64_t now_ms)
{
    use->has_runner = false;
    use->expects_until_ms = 0;
    use->ran_ms = now_ms;
}

static void disown_presumed(struct gpu_use *use)
{
    for (int i = 0; i < GPU_USE_OWN_PIDS; i++)
        if (use->own_pids[i] == use->presumed_pid)
            use->own_pids[i] = 0;
    use->presumed_pid = 0;
}

void gpu_use_note_program_end(struct gpu_use *use)
{
    disown_presumed(use);
}

void gpu_use_note_shared_pids(struct gpu_use *use)
{
    use->shares_our_pids = true;
}

/* Of two that came while a runner was there, we cannot tell which was ours. So neither is. */
static void note_newcomer(struct gpu_use *use, int64_t pid, int64_t now_ms)
{
    if (use->has_runner)
        disown_presumed(use);
    use->newcomer_pid = pid;
    use->newcomer_ms = now_ms;
}

/* Our runner is listed under its real id, so whatever was taken for it is somebody else's. */
static void recognise_runner(struct gpu_use *use, int64_t now_ms)
{
    use->shares_our_pids = true;
    use->expects_until_ms = 0;
    if (use->presumed_pid)
        note_newcomer(use, use->presumed_pid, now_ms);
}

static const struct known_process *find(const struct gpu_use *use, int64_t pid)
{
    for (int i = 0; i < use->known_count; i++)
        if (use->known[i].share.pid == pid)
            return &use->known[i];
    return NULL;
}

bool gpu_use_knows(const struct gpu_use *use, int64_t pid)
{
    return find(use, pid) != NULL;
}

static struct known_process meet(struct gpu_use *use, struct gpu_share process, int64_t now_ms)
{
    const struct known_process *known = find(use, process.pid);
    const bool is_recent = use->sampled_ms && now_ms - use->sampled_ms < RECENT_MS;

    if (is_own(use, process.pid)) {
        if (!known && process.pid == use->runner_pid)
            recognise_runner(use, now_ms);
    } else if (!known && now_ms < use->expects_until_ms && !use->shares_our_pids) {
        use->presumed_pid = process.pid;
        use->expects_until_ms = 0;
        remember_own(use, process.pid);
    } else if (known && process.amount < known->share.amount + GROWTH_BYTES) {
        /* Growth is counted from its least, so that small steps add up. */
        process.amount = LESSER(process.amount, known->share.amount);
    } else if (is_recent) {
        note_newcomer(use, process.pid, now_ms);
    }
    return (struct known_process){process, is_own(use, process.pid)};
}

static int others_percent_in(struct gpu_use *use, const struct gpu_sample *sample, int64_t now_ms)
{
    const bool is_quiet = !use->has_runner && (!use->ran_ms || now_ms - use->ran_ms > AFTERGLOW_MS);
    int64_t percent = 0;

    use->is_blind = !sample->has_loads;
    for (int i = 0; i < sample->load_count; i++)
        if (!is_own(use, sample->loads[i].pid))
            percent += sample->loads[i].amount;
    return (int)LESSER(GREATER(percent, is_quiet ? sample->busy_percent : 0), 100);
}

/* A compositor that draws a clock makes one sample jump, and a game makes them all. */
static void take_gauges(struct gpu_use *use, const struct gpu_sample *sample, int64_t now_ms)
{
    const bool is_first = !use->sampled_ms || now_ms - use->sampled_ms > 4 * (int64_t)GPU_GAUGES_MS;
    const int percent = others_percent_in(use, sample, now_ms);
    int *earlier = use->earlier_percents;

    if (is_first) {
        earlier[0] = percent;
        earlier[1] = earlier[2] = 0;
        use->earlier_video_percent = sample->video_percent;
    }
    use->others_percent = LESSER(percent, GREATER(GREATER(earlier[0], earlier[1]), earlier[2]));
    use->video_percent = LESSER(sample->video_percent, use->earlier_video_percent);
    memmove(earlier + 1, earlier, 2 * sizeof *earlier);
    earlier[0] = percent;
    use->earlier_video_percent = sample->video_percent;
    use->celsius = sample->celsius;
    use->watts = sample->watts;
}

/* While we run, a figure that is too low would send tasks back, so then it only rises. */
static void take_free_bytes(struct gpu_use *use, int64_t free_bytes, int64_t own_bytes,
                            int64_t now_ms)
{
    if (free_bytes < 0)
        use->free_bytes = 0;
    else if (!use->has_runner && !own_bytes && now_ms - use->ran_ms > GPU_GAUGES_MS)
        use->free_bytes = GREATER(free_bytes, 1);
    else if (use->free_bytes && own_bytes == use->own_bytes)
        use->free_bytes = GREATER(use->free_bytes, free_bytes + own_bytes);
}

void gpu_use_step(struct gpu_use *use, const struct gpu_sample *sample, int64_t now_ms)
{
    struct known_process known[GPU_MOST_PROCESSES];
    int64_t own_bytes = 0;

    for (int i = 0; i < sample->process_count; i++) {
        known[i] = meet(use, sample->processes[i], now_ms);
        own_bytes += known[i].is_ours ? GREATER(known[i].share.amount, 1) : 0;
    }
    use->known_count = sample->process_count;
    memcpy(use->known, known, (size_t)use->known_count * sizeof *known);
    if (sample->has_new_gauges) {
        take_gauges(use, sample, now_ms);
        take_free_bytes(use, sample->free_bytes, own_bytes, now_ms);
    }
    use->own_bytes = own_bytes;
    use->sampled_ms = now_ms;
}
