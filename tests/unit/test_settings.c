/* The owner's pauses, and changing agent.conf. */
#include <string.h>

#include "agent/pauses.h"
#include "agent/settings.h"
#include "common/clock.h"
#include "tests/unit/support.h"

static struct agent_settings settings;
static struct error err;

static void the_longest_pause_that_covers_a_device_counts(void **state)
{
    struct pauses pauses = {0};

    (void)state;
    assert_true(pauses_add(&pauses, "GPU-a", 9000, true, 0, &err));
    assert_int_equal(pauses_left_ms(&pauses, "", 0) + pauses_left_ms(&pauses, "GPU-b", 0), 0);
    assert_true(pauses_add(&pauses, "", 5000, true, 0, &err));
    assert_true(pauses_add(&pauses, "GPU-a", 1000, false, 0, &err));
    assert_int_equal(pauses_left_ms(&pauses, "GPU-a", 1000), 8000);
    assert_int_equal(pauses_left_ms(&pauses, "GPU-b", 1000), 4000);
    assert_true(pauses_add(&pauses, "GPU-a", 6000, true, 0, &err));
    assert_int_equal(pauses_left_ms(&pauses, "GPU-a", 7000), 0);
    pauses_end(&pauses, "GPU-a");
    assert_int_equal(pauses_left_ms(&pauses, "GPU-a", 0), 5000);
    for (int i = 0; i < HOST_MAX_DEVICES; i++)
        assert_true(pauses_add(&pauses, word_printf("GPU-%d", i).text, 100, true, 0, &err));
    assert_false(pauses_add(&pauses, "GPU-z", 100, true, 0, &err));
    assert_true(pauses_add(&pauses, "GPU-z", PAUSE_ENDLESS, true, 100, &err));
    pauses_end(&pauses, "");
    assert_int_equal(pauses_left_ms(&pauses, "GPU-z", 100), 0);
}

static int64_t minutes_left_of_an_hour_saved(int64_t ago_ms)
{
    json_t *json = json_pack("{si s[{ss si sI}]}", "format", 1, "pauses", "device", "", "left_ms",
                             3600000, "saved_ms", (json_int_t)(clock_wall_ms() - ago_ms));
    struct pauses pauses;

    assert_true(json_write_file("pauses.json", json, 0644, &err));
    json_decref(json);
    pauses_read(".", &pauses);
    return (pauses_left_ms(&pauses, "", clock_boot_ms()) + 59999) / 60000;
}

static void a_pause_outlasts_a_restart_and_no_clock_lengthens_it(void **state)
{
    struct pauses pauses = {{{"GPU-a", PAUSE_ENDLESS}, {"cpu", clock_boot_ms() + 600000}}, 2};

    (void)state;
    assert_true(pauses_write(".", &pauses, &err));
    pauses_read(".", &pauses);
    assert_int_equal(pauses_left_ms(&pauses, "GPU-a", clock_boot_ms()), PAUSE_ENDLESS);
    assert_in_range(pauses_left_ms(&pauses, "cpu", clock_boot_ms()), 500000, 600010);
    assert_int_equal(pauses_left_ms(&pauses, "GPU-b", clock_boot_ms()), 0);
    assert_int_equal(minutes_left_of_an_hour_saved(1200000), 40);
    assert_int_equal(minutes_left_of_an_hour_saved(7200000), 0);
    assert_int_equal(minutes_left_of_an_hour_saved(-PAUSE_LONGEST_MS), 60);
    assert_true(file_write("pauses.json", "{", 1, 0644, &err));
    pauses_read(".", &pauses);
    assert_int_equal(pauses_left_ms(&pauses, "GPU-b", 0), PAUSE_ENDLESS);
}

static void lengths_of_time_are_read_as_people_write_them(void **state)
{
    static const struct {
        const char *text;
        int seconds; /* 0 if it is refused */
    } cases[] = {
        {"90s", 90}, {"30m", 1800}, {"1.5 hours", 5400}, {"1h30m", 5400}, {" 2D ", 172800},
        {"", 0},     {"30", 0},     {"1h30", 0},         {"-1h", 0},      {"0s", 0},
        {"5ms", 0},  {"1month", 0}, {"1.2.3h", 0},       {"400d", 0},     {"1e3s", 0},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t duration_ms = 0;

        if (!pauses_parse_duration(cases[i].text, &duration_ms, &err))
            support_assert_contains(err.message, cases[i].text);
        assert_int_equal(duration_ms, 1000 * cases[i].seconds);
    }
}

/* Returns whether the change was made. */
static bool assert_edit(const char *before, const char *device_id, const char *name,
                        const char *value, const char *after)
{
    struct text text = {0};

    assert_true(file_write("agent.conf", before, strlen(before), 0644, &err));
    const bool ok = agent_settings_change(".", device_id, name, value, &err);
    assert_true(file_read("agent.conf", MIB, &text, &(struct error){0}));
    assert_string_equal(text_string(&text), after);
    text_free(&text);
    return ok;
}

#define OLD "gpu_percent = 9\n"
#define NEW "gpu_percent = 50\n"

static void set_changes_one_line_and_leaves_the_rest(void **state)
{
    static const struct {
        const char *before, *device_id, *value, *after;
    } cases[] = {
        {"", "", "50", NEW},
        {"# a\n" OLD "# b", "", "50", "# a\n" NEW "# b"},
        {"# a\r\ngpu_percent = 9\r\n# b\r\n", "", "default", "# a\r\n# b\r\n"},
        {"gpu_percent = 9", "", "50", NEW},
        {"cpu_threads = 2", "", "50", "cpu_threads = 2\n" NEW},
        {" \tGPU_Percent:9\n# b\n", "", "50", NEW "# b\n"},
        {"  # " OLD "# b\n", "", "50", "  # " OLD NEW "# b\n"},
        {"#gpu_percent = 9", "", "50", "#" OLD NEW},
        {"#" OLD "\n" OLD, "", "50", "#" OLD "\n" NEW},
        {"#" OLD, "", "default", "#" OLD},
        {"[mine]\n" OLD, "", "50", "[mine]\n" NEW},
        {"[GPU-a]\n" OLD, "", "50", NEW "[GPU-a]\n" OLD},
        {"[GPU-a]\n" OLD "[mine]\n" OLD, "", "50", "[GPU-a]\n" OLD "[mine]\n" NEW},
        {OLD, "GPU-a", "50", OLD "\n[GPU-a]\n" NEW},
        {OLD, "GPU-a", "default", OLD},
        {"[GPU-a]", "GPU-a", "50", "[GPU-a]\n" NEW},
        {" [gpu-A] # b\r\n[GPU-ab]\n" OLD, "GPU-a", "50", " [gpu-A] # b\r\n" NEW "[GPU-ab]\n" OLD},
        {OLD "[GPU-a]\n" OLD "[GPU-b]\n" OLD, "GPU-a", "default", OLD "[GPU-a]\n[GPU-b]\n" OLD},
        {"gpu_percent = lots\n", "", "50", NEW},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_true(assert_edit(cases[i].before, cases[i].device_id, "gpu_percent", cases[i].value,
                                cases[i].after));
}

static void set_writes_nothing_unless_the_whole_file_would_be_right(void **state)
{
    static const struct {
        const char *file, *device_id, *name, *value, *words;
    } cases[] = {
        {OLD, "", "gpu_percent", "101", "100"},
        {OLD, "", "gpu_per", "50", "unknown setting"},
        {OLD, "", "schedule", "sometimes", "schedule"},
        {OLD, "", "pause_for_programs", "a\nwatch_gpu = no", "one line"},
        {OLD, "GPU-a", "idle_seconds", "5", "idle_seconds"},
        {OLD, "cpu", "gpu_percent", "50", "only a GPU"},
        {OLD, "GPU-a]\n[b", "gpu_percent", "50", "only a GPU"},
        {OLD OLD, "", "gpu_percent", "50", "twice"},
        {OLD "nonsense\n", "", "gpu_percent", "50", "line 2"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(assert_edit(cases[i].file, cases[i].device_id, cases[i].name, cases[i].value,
                                 cases[i].file));
        support_assert_contains(err.message, cases[i].words);
    }
}

static void what_is_set_is_read_back_and_a_gpu_inherits_the_rest(void **state)
{
    static const char *const texts[] = {"blender, obs", "a #b", "'tis", "a=b:c", "[a]", ""};

    (void)state;
    assert_true(folder_make("gpus", 0700, &err));
    assert_true(agent_settings_change("gpus", "GPU-a", "gpu_percent", "30", &err));
    assert_true(agent_settings_change("gpus", "", "max_gpu_watts", "200", &err));
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_true(agent_settings_change("gpus", "", "pause_for_programs", texts[i], &err));
        assert_true(agent_settings_read("gpus", &settings, &err));
        assert_string_equal(settings.pause_for_programs, texts[i]);
    }
    assert_int_equal(agent_settings_limits(&settings, "GPU-a")->gpu_percent, 30);
    assert_int_equal(agent_settings_limits(&settings, "GPU-a")->max_gpu_watts, 200);
    assert_int_equal(agent_settings_limits(&settings, "GPU-b")->gpu_percent, 100);
}

static void a_text_with_a_semicolon_is_kept_whole_or_refused(void **state)
{
    (void)state;
    if (!agent_settings_change(".", "", "pause_for_programs", "obs ; blender", &err)) {
        support_assert_contains(err.message, "semicolon");
        return;
    }
    assert_true(agent_settings_read(".", &settings, &err));
    assert_string_equal(settings.pause_for_programs, "obs ; blender");
}

RUN_TESTS(cmocka_unit_test(the_longest_pause_that_covers_a_device_counts),
          cmocka_unit_test(a_pause_outlasts_a_restart_and_no_clock_lengthens_it),
          cmocka_unit_test(lengths_of_time_are_read_as_people_write_them),
          cmocka_unit_test(set_changes_one_line_and_leaves_the_rest),
          cmocka_unit_test(set_writes_nothing_unless_the_whole_file_would_be_right),
          cmocka_unit_test(what_is_set_is_read_back_and_a_gpu_inherits_the_rest),
          cmocka_unit_test(a_text_with_a_semicolon_is_kept_whole_or_refused))
