/* When the machine and its devices count as free, and how hard they may work, in simulated time. */
#include <math.h>
#include <string.h>

#include "agent/idle/device_policy.h"
#include "agent/idle/host_policy.h"
#include "agent/pauses.h"
#include "tests/unit/support.h"

#define START_MS 1000000
#define ANN 1000
#define BOB 1001
#define RUNNER 50
#define STRANGER 60

static struct agent_settings settings;
static struct host_sample host;
static struct finding host_findings[HOST_SOURCES];
static struct device_sample gpu;
static struct gpu_sample nvml;
static struct finding gpu_findings[DEVICE_SOURCES];
static struct error err;

/* A machine with no desktop, no logind and the default settings, whose GPU nobody uses. */
static void begin(void)
{
    agent_settings_preset(&settings);
    host = (struct host_sample){START_MS, .has_logind_view = true, .logind.login_ms = INT64_MIN,
                                .terminals.input_ms = INT64_MIN,
                                .machine = {.disk_free_bytes = GIB, .is_scheduled = true}};
    gpu = (struct device_sample){
        {"GPU-a", DEVICE_CUDA, .memory_bytes = 16 * GIB}, .is_present = true, .is_watched = true};
    nvml = (struct gpu_sample){.has_new_gauges = true, .has_loads = true, .free_bytes = 16 * GIB};
    memset(host_findings, 0, sizeof host_findings);
    memset(gpu_findings, 0, sizeof gpu_findings);
}

static void assert_blocks(const struct finding *finding, const char *words)
{
    assert_non_null(finding);
    support_assert_contains(finding->text, words);
}

static const struct finding *host_after(int64_t span_ms)
{
    host.machine.looked_ms = host.now_ms += span_ms;
    desktops_prune(&host.desktops, &host.logind, host.now_ms);
    host_policy_judge(host_findings, &settings, &host);
    return finding_first_block(host_findings, HOST_SOURCES);
}

static bool hear(uid_t uid, const char *name, const char *state)
{
    return desktops_hear(&host.desktops, uid, 0, name, "x11", state, host.now_ms, &err);
}

static void log_in(uid_t uid, const char *user)
{
    struct login *login = &host.logind.logins[host.logind.login_count++];

    host.logind.is_reachable = true;
    *login = (struct login){uid, .is_graphical = true, .is_in_front = true};
    text_copy_printable(login->user, sizeof login->user, user);
}

/* Ann's reporter says "idle" all the while. */
static int seconds_until_free(void)
{
    int seconds = 0;

    for (; seconds < 1000 && hear(ANN, ":0", "idle") && host_after(0); seconds++)
        host.now_ms += 1000;
    return seconds;
}

static void a_desktop_is_free_only_after_the_idle_time(void **state)
{
    (void)state;
    begin();
    log_in(ANN, "ann");
    assert_int_equal(seconds_until_free(), 178);
    assert_true(hear(ANN, ":0", "active"));
    assert_blocks(host_after(0), ":0 (x11) is in use");
    host.now_ms += DESKTOP_IDLE_AFTER_MS;
    assert_int_equal(seconds_until_free(), 178);
    host.logind.logins[0].is_locked = true;
    assert_true(hear(ANN, ":0", "active"));
    assert_in_range(seconds_until_free(), 5, 15);
}

static void a_silent_reporter_counts_as_active_until_its_user_logs_out(void **state)
{
    (void)state;
    begin();
    log_in(ANN, "ann");
    seconds_until_free();
    assert_null(host_after(DESKTOP_SILENCE_MS));
    assert_blocks(host_after(1), "fallen silent");
    assert_blocks(host_after(3600000), "lull-idle run");
    assert_int_equal(seconds_until_free(), 178);
    host.logind.login_count = 0;
    assert_null(host_after(DESKTOP_SILENCE_MS + 1));
}

static void a_desktop_that_no_source_covers_is_not_idle(void **state)
{
    (void)state;
    begin();
    host.machine.has_desktop = true;
    assert_blocks(host_after(0), "lull-idle run");
    log_in(ANN, "ann");
    assert_int_equal(seconds_until_free(), 178);
    log_in(BOB, "bob");
    assert_blocks(host_after(0), "the desktop of bob");
    assert_true(host_findings[SOURCE_DESKTOP].needs_fixing);
    host.logind.logins[1].is_in_front = false;
    assert_null(host_after(0));
    assert_true(hear(ANN, ":0", "ended"));
    assert_blocks(host_after(0), "the desktop of ann");
    settings.watch_desktop = false;
    assert_null(host_after(0));
}

static void one_user_cannot_speak_for_another_or_crowd_them_out(void **state)
{
    (void)state;
    begin();
    assert_true(hear(ANN, ":0", "active") && hear(BOB, ":0", "idle") && hear(BOB, ":0", "ended"));
    assert_blocks(host_after(0), "is in use");
    for (int i = 0; i < DESKTOPS_MOST; i++)
        hear(BOB, word_printf(":%d", i).text, "idle");
    assert_int_equal(err.code, ERR_TOO_LARGE);
    assert_true(hear(ANN, ":1", "active"));
    assert_false(hear(ANN, ":1", "asleep"));
    support_assert_contains(err.message, "active, idle or ended");
    for (uid_t uid = 0; uid < DESKTOPS_MOST; uid++)
        hear(uid, ":0", "idle");
    assert_int_equal(host.desktops.count, DESKTOPS_MOST);
}

static void disturb(enum host_source source, bool is_on)
{
    if (source == SOURCE_LOGINS && is_on)
        host.logind = (struct logind_view){true, .login_ms = host.now_ms};
    if (source == SOURCE_TERMINALS && is_on)
        host.terminals = (struct terminal_news){1, host.now_ms, "pts/3"};
    strcpy(settings.pause_for_programs, "obs");
    text_copy_printable(host.machine.program, NAME_BYTES,
                        source == SOURCE_PROGRAMS && is_on ? "obs" : "");
    host.machine.is_scheduled = !(source == SOURCE_SCHEDULE && is_on);
    host.machine.power = source == SOURCE_BATTERY && is_on ? POWER_BATTERY : POWER_MAINS;
    host.machine.load.percent = source == SOURCE_CPU_LOAD && is_on ? 51 : 50;
    host.machine.disk_free_bytes = 256 * MIB - (source == SOURCE_DISK && is_on);
}

static void each_source_blocks_at_once_and_clears_in_its_own_time(void **state)
{
    static const struct {
        enum host_source source;
        const char *words;
        int64_t clears_ms;
    } cases[] = {
        {SOURCE_LOGINS, "logged in", 180000},       {SOURCE_TERMINALS, "pts/3", 180000},
        {SOURCE_SCHEDULE, "schedule", 0},           {SOURCE_BATTERY, "battery", 0},
        {SOURCE_PROGRAMS, "obs is running", 30000}, {SOURCE_CPU_LOAD, "51% of the CPU", 30000},
        {SOURCE_DISK, "disk is full", 0},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        begin();
        assert_null(host_after(0));
        disturb(cases[i].source, true);
        host.is_always = true;
        assert_int_equal(host_after(0) != NULL, cases[i].source == SOURCE_DISK);
        host.is_always = false;
        assert_ptr_equal(host_after(0), &host_findings[cases[i].source]);
        assert_blocks(host_after(0), cases[i].words);
        disturb(cases[i].source, false);
        assert_int_equal(host_after(cases[i].clears_ms - 1) != NULL, cases[i].clears_ms > 0);
        assert_null(host_after(1));
    }
}

static void sleep_and_readings_that_are_missing_or_stale_block(void **state)
{
    (void)state;
    begin();
    host.has_logind_view = false;
    assert_blocks(host_after(0), "still looking");
    host.has_logind_view = host.logind.is_reachable = host.logind.is_sleeping = true;
    assert_blocks(host_after(0), "sleep");
    host.logind.is_sleeping = false;
    host.now_ms += 60000;
    host_policy_judge(host_findings, &settings, &host);
    assert_blocks(finding_first_block(host_findings, HOST_SOURCES), "has not answered");
    host.is_dormant = true;
    host_policy_judge(host_findings, &settings, &host);
    assert_int_equal(host_findings[SOURCE_DISK].state, FINDING_CLEAR);
}

/* The worst finding over that many of NVML's samples. */
static enum finding_state gpu_over(int samples)
{
    enum finding_state worst = FINDING_CLEAR;

    while (samples-- > 0) {
        gpu_use_step(&gpu.use, &nvml, host.now_ms += GPU_GAUGES_MS);
        device_policy_judge(gpu_findings, &settings, false, &gpu, host.now_ms);
        worst = GREATER(worst, gpu_findings[SOURCE_GPU_USE].state);
    }
    return worst;
}

static void list_process(int64_t pid, int64_t size_bytes)
{
    nvml.processes[nvml.process_count++] = (struct gpu_share){pid, size_bytes};
}

static void load_gpu(int64_t pid, int percent)
{
    nvml.loads[0] = (struct gpu_share){pid, percent};
    nvml.load_count = percent > 0;
    nvml.busy_percent = percent;
}

static void start_runner(void)
{
    gpu_use_expect_runner(&gpu.use, 0);
    gpu_use_expect_runner(&gpu.use, RUNNER);
}

static void a_compositor_at_rest_and_a_process_that_only_holds_memory_are_not_use(void **state)
{
    (void)state;
    begin();
    list_process(STRANGER, 4 * GIB);
    for (int second = 0; second < 60; second++) {
        load_gpu(7, 2);
        assert_int_equal(gpu_over(3), FINDING_CLEAR);
        load_gpu(7, 40);
        assert_int_equal(gpu_over(1), FINDING_CLEAR);
    }
    load_gpu(7, 0);
    for (int i = 0; i < 8; i++) {
        nvml.processes[0].amount += 8 * MIB;
        assert_int_equal(gpu_over(1), i < 7 ? FINDING_CLEAR : FINDING_URGENT);
    }
}

static void a_film_or_a_game_blocks_until_it_has_been_over_for_a_while(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++) {
        const bool is_film = i & 1, came_first = i & 2;

        begin();
        assert_int_equal(gpu_over(came_first ? 0 : 10), FINDING_CLEAR);
        nvml.video_percent = is_film ? 3 : 0;
        load_gpu(STRANGER, is_film ? 0 : 60);
        assert_int_equal(gpu_over(came_first ? 1 : 2), FINDING_BLOCKS);
        support_assert_contains(gpu_findings[SOURCE_GPU_USE].text, is_film ? "video" : "60%");
        nvml.video_percent = 0;
        load_gpu(STRANGER, 0);
        for (int sample = 1; sample < 30000 / GPU_GAUGES_MS; sample++)
            assert_int_equal(gpu_over(1), FINDING_BLOCKS);
        assert_int_equal(gpu_over(1), FINDING_CLEAR);
    }
}

static void our_runners_are_not_others_even_in_a_container(void **state)
{
    (void)state;
    for (int is_contained = 0; is_contained < 2; is_contained++) {
        begin();
        gpu_over(1);
        for (int round = 0; round < 10; round++) {
            const int64_t listed_pid = is_contained ? 9000 + round : RUNNER;

            start_runner();
            assert_int_equal(gpu_over(2), FINDING_CLEAR);
            gpu_use_note_context(&gpu.use, host.now_ms);
            list_process(listed_pid, GIB);
            load_gpu(listed_pid, 100);
            assert_int_equal(gpu_over(10), FINDING_CLEAR);
            nvml.processes[0].amount = 12 * GIB;
            assert_int_equal(gpu_over(10), FINDING_CLEAR);
            gpu_use_note_exit(&gpu.use, host.now_ms);
            nvml.process_count = 0;
            assert_int_equal(gpu_over(4), FINDING_CLEAR);
            load_gpu(0, 0);
        }
    }
}

static void a_stranger_that_was_taken_for_our_runner_does_not_stay_ours(void **state)
{
    (void)state;
    begin();
    gpu_over(1);
    start_runner();
    list_process(STRANGER, MIB);
    gpu_over(1);
    list_process(9000, MIB);
    assert_int_equal(gpu_over(1), FINDING_URGENT);
    gpu_use_note_exit(&gpu.use, host.now_ms);
    nvml.process_count = 1;
    gpu_over(200);
    assert_int_equal(gpu_over(1), FINDING_CLEAR);
    nvml.processes[0].amount = 4 * GIB;
    assert_int_equal(gpu_over(1), FINDING_URGENT);
}

static void a_new_process_is_urgent_even_as_our_runner_starts(void **state)
{
    static const int64_t orders[][2] = {
        {RUNNER, STRANGER}, {STRANGER, RUNNER}, {9000, STRANGER}, {STRANGER, 9000}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        begin();
        gpu_over(1);
        start_runner();
        list_process(orders[i][0], MIB);
        gpu_over(1);
        list_process(orders[i][1], MIB);
        assert_int_equal(gpu_over(1), FINDING_URGENT);
    }
}

static const struct finding *judge_gpu(bool is_always)
{
    device_policy_judge(gpu_findings, &settings, is_always, &gpu, host.now_ms);
    return finding_first_block(gpu_findings, DEVICE_SOURCES);
}

static void a_device_that_is_unseen_paused_hot_or_broken_says_so(void **state)
{
    (void)state;
    begin();
    assert_blocks(judge_gpu(false), "still looking");
    strcpy(gpu.watch_problem, "no NVML");
    assert_blocks(judge_gpu(false), "set watch_gpu no");
    assert_null(judge_gpu(true));
    gpu.watch_problem[0] = '\0';
    strcpy(gpu.trouble, "the driver is gone");
    assert_blocks(judge_gpu(true), "the driver is gone");
    governor_step(&gpu.governor, &(struct governor_input){95, -1, 80, 0, true}, host.now_ms);
    assert_blocks(judge_gpu(true), "95 C of at most 80");
    gpu.pause_left_ms = PAUSE_ENDLESS;
    assert_blocks(judge_gpu(true), "lull-agent resume");
}

static void a_gpu_offers_what_its_own_limits_and_others_leave(void **state)
{
    (void)state;
    begin();
    assert_int_equal(device_policy_free_bytes(&settings, &gpu), 16 * GIB);
    nvml.free_bytes = 6 * GIB + DEVICE_CONTEXT_BYTES + MIB;
    gpu_over(1);
    start_runner();
    nvml.free_bytes = 0;
    gpu_over(10);
    assert_int_equal(device_policy_free_bytes(&settings, &gpu), 6 * GIB);
    assert_int_equal(device_policy_launch_ms(&settings, &gpu.device, true), 2000);
    assert_int_equal(device_policy_launch_ms(&settings, &gpu.device, false), LAUNCH_ENDLESS_MS);
    settings.parts = (struct settings_parts){{"GPU-a"}, 1};
    settings.part_limits[0] = (struct device_limits){40, .gpu_memory_megabytes = 1024};
    assert_int_equal(device_policy_free_bytes(&settings, &gpu), GIB);
    gpu.governor.rest_percent = 50;
    assert_int_equal(device_policy_percent(&settings, &gpu), 20);
    gpu_use_note_exit(&gpu.use, host.now_ms);
    gpu_over(4);
    assert_int_equal(device_policy_free_bytes(&settings, &gpu), 0);
}

/* At full power the heat sink tends to `sink` degrees over the room's 30, and the chip is at once
 * `chip` degrees over that. */
struct card {
    double idle_watts, full_watts, sink, chip, inertia_seconds;
    int64_t max_celsius, max_watts;
    int gap_every; /* one reading in this many finds it between two tasks */
};

/* Over the last half of 20 minutes, except for `gave_up`. */
struct record {
    double celsius, watts, most_celsius, least_share, most_share;
    bool gave_up;
};

static struct record govern(const struct card *card)
{
    const int per_second = 1000 / GPU_GAUGES_MS, half = 600 * per_second;
    struct record record = {.least_share = 1};
    struct governor governor = {0};
    double sink = 0, meter[1000 / GPU_GAUGES_MS] = {0};

    for (int i = 0; i < 2 * half; i++) {
        const bool works = !governor.is_overwhelmed && (!card->gap_every || i % card->gap_every);
        const double share = governor_percent(&governor) / 100.0;
        const double watts =
            card->idle_watts + works * share * (card->full_watts - card->idle_watts);
        const double power = watts / card->full_watts;

        sink += (power * card->sink - sink) / (card->inertia_seconds * per_second);
        const double celsius = 30 + sink + power * card->chip;
        governor_step(&governor,
                      &(struct governor_input){(int)round(celsius), (int)meter[i % per_second],
                                               card->max_celsius, card->max_watts, works},
                      START_MS + i * GPU_GAUGES_MS);
        meter[i % per_second] = watts;
        record.gave_up |= governor.is_overwhelmed;
        if (i < half)
            continue;
        record.celsius += celsius / half;
        record.watts += watts / half;
        record.most_celsius = fmax(record.most_celsius, celsius);
        record.least_share = fmin(record.least_share, share);
        record.most_share = fmax(record.most_share, share);
    }
    return record;
}

static void assert_settles(const struct card *card)
{
    const struct record seen = govern(card);
    const double max_celsius = card->max_celsius ? (double)card->max_celsius : INFINITY;
    const double max_watts = card->max_watts ? (double)card->max_watts : INFINITY;
    const bool is_within = seen.celsius <= max_celsius && seen.most_celsius <= max_celsius + 1 &&
                           seen.watts <= max_watts;
    const bool is_close =
        seen.least_share == 1 || seen.celsius > max_celsius - 3 || seen.watts > 0.9 * max_watts;

    if (seen.gave_up || !is_within || !is_close || seen.most_share - seen.least_share > 0.2)
        fail_msg("for %g C and %g W: %.1f C (%.1f at most), %.0f W, shares %.2f to %.2f%s",
                 max_celsius, max_watts, seen.celsius, seen.most_celsius, seen.watts,
                 seen.least_share, seen.most_share, seen.gave_up ? ", and it gave up" : "");
}

static void a_card_settles_just_within_its_limits(void **state)
{
    static const struct card cards[] = {
        {30, 300, 35, 10, 30, 80, 0, 0},   {30, 300, 55, 10, 30, 80, 0, 0},
        {30, 300, 55, 10, 30, 60, 0, 0},   {30, 300, 65, 0, 120, 70, 0, 0},
        {10, 100, 60, 15, 8, 75, 0, 0},    {30, 300, 55, 10, 30, 0, 200, 0},
        {30, 300, 55, 10, 30, 0, 60, 0},   {120, 700, 40, 10, 30, 80, 200, 0},
        {30, 300, 55, 10, 30, 65, 250, 0}, {30, 300, 55, 10, 30, 0, 150, 20},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cards); i++)
        assert_settles(&cards[i]);
}

static void limits_hold_when_tasks_are_short_with_gaps_between(void **state)
{
    (void)state;
    assert_settles(&(struct card){30, 300, 55, 10, 30, 0, 150, .gap_every = 4});
    assert_settles(&(struct card){30, 300, 65, 0, 30, 70, 0, .gap_every = 4});
}

static void a_card_is_left_only_while_resting_does_not_suffice(void **state)
{
    struct governor governor = {0};

    (void)state;
    assert_true(govern(&(struct card){100, 300, 55, 10, 30, .max_watts = 90}).gave_up);
    assert_true(govern(&(struct card){100, 300, 55, 10, 30, .max_celsius = 45}).gave_up);
    governor_step(&governor, &(struct governor_input){95, 300, 80, 0, true}, START_MS);
    governor_step(&governor, &(struct governor_input){80, 30, 80, 0, false}, START_MS + 1000);
    assert_true(governor.is_overwhelmed);
    governor_step(&governor, &(struct governor_input){70, 30, 80, 0, false}, START_MS + 2000);
    assert_false(governor.is_overwhelmed);
    governor_step(&governor, &(struct governor_input){-1, -1, 80, 100, true}, START_MS + 3000);
    assert_int_equal(governor_percent(&governor), 100);
}

RUN_TESTS(cmocka_unit_test(a_desktop_is_free_only_after_the_idle_time),
          cmocka_unit_test(a_silent_reporter_counts_as_active_until_its_user_logs_out),
          cmocka_unit_test(a_desktop_that_no_source_covers_is_not_idle),
          cmocka_unit_test(one_user_cannot_speak_for_another_or_crowd_them_out),
          cmocka_unit_test(each_source_blocks_at_once_and_clears_in_its_own_time),
          cmocka_unit_test(sleep_and_readings_that_are_missing_or_stale_block),
          cmocka_unit_test(a_compositor_at_rest_and_a_process_that_only_holds_memory_are_not_use),
          cmocka_unit_test(a_film_or_a_game_blocks_until_it_has_been_over_for_a_while),
          cmocka_unit_test(our_runners_are_not_others_even_in_a_container),
          cmocka_unit_test(a_new_process_is_urgent_even_as_our_runner_starts),
          cmocka_unit_test(a_stranger_that_was_taken_for_our_runner_does_not_stay_ours),
          cmocka_unit_test(a_device_that_is_unseen_paused_hot_or_broken_says_so),
          cmocka_unit_test(a_gpu_offers_what_its_own_limits_and_others_leave),
          cmocka_unit_test(a_card_settles_just_within_its_limits),
          cmocka_unit_test(limits_hold_when_tasks_are_short_with_gaps_between),
          cmocka_unit_test(a_card_is_left_only_while_resting_does_not_suffice))
