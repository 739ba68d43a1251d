/* Checkpoints: their places in a plan, their way to memory and to disk, and whom a fault is put
 * down to. The device is this process's memory, and each of its slices claims to be long. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/runner/saver.h"
#include "agent/work/blame.h"
#include "agent/work/shelf.h"
#include "common/file.h"
#include "tests/unit/support.h"

#define BUFFER_BYTES 64
#define FILE_OF_TASK "checkpoints/7"

/* The plan's steps are numbered on the right. */
static const char app_text[] =
    "{'format': 1, 'name': 'walk', 'sources': ['walk.cu'], 'buffers': {"
    "'sum': {'role': 'output', 'type': 'u64', 'count': 1}, 'a': {'type': 'u64', 'count': 1},"
    "'b': {'type': 'u64', 'count': 1}, 'spare': {'type': 'u64', 'count': 1}}, 'plan': ["
    "{'repeat': 3, 'index': 'i', 'scratch': ['spare'], 'do': ["                  /* 0 */
    "  {'fill': 'spare', 'value': 'i + a[0]'},"                                  /* 1 */
    "  {'fill': 'b', 'value': 'sum[0]'},"                                        /* 2 */
    "  {'swap': ['a', 'b']},"                                                    /* 3 */
    "  {'repeat': 'i', 'index': 'k', 'do': ["                                    /* 4 */
    "    {'split': 3, 'max': 1, 'do': ["                                         /* 5 */
    "      {'fill': 'sum', 'value': 'sum[0] * 3 + spare[0] + k + first'}]}]}]}," /* 6 */
    "{'let': 'kept', 'value': 'sum[0]'},"                                        /* 7 */
    "{'repeat': 9, 'index': 'n', 'until': 'n + 0 * a[0] == 2', 'do': ["          /* 8 */
    "  {'fill': 'sum', 'value': 'sum[0] * 3 + kept'}]},"                         /* 9 */
    "{'fill': 'sum', 'value': 'sum[0] * 3 + b[0]'}]}";                           /* 10 */

static struct manifest manifest;
static struct unit unit;
static struct error err;
static unsigned char memory[5 * BUFFER_BYTES];
static int downloads_to_live = -1;

static bool upload(struct stream *stream, uint64_t address, const void *bytes, size_t size,
                   struct error *unused)
{
    (void)stream, (void)unused;
    memmove(memory + address % sizeof memory, bytes, size);
    return true;
}

static bool download(struct stream *stream, void *bytes, uint64_t address, size_t size,
                     struct error *unused)
{
    (void)stream, (void)unused;
    if (downloads_to_live >= 0 && downloads_to_live-- == 0)
        raise(SIGKILL);
    memcpy(bytes, memory + address % sizeof memory, size);
    return true;
}

static bool set_bytes(struct stream *stream, uint64_t address, unsigned char byte, size_t size,
                      struct error *unused)
{
    (void)stream, (void)unused;
    memset(memory + address % sizeof memory, byte, size);
    return true;
}

static bool mark_slice(struct stream *stream, int slot, struct error *unused)
{
    (void)stream, (void)slot, (void)unused;
    return true;
}

static bool await_slice(struct stream *stream, int slot, double *elapsed_ns, struct error *unused)
{
    *elapsed_ns = 50e6;
    return mark_slice(stream, slot, unused);
}

static int64_t capacity(void)
{
    return 1;
}

static const struct backend backend = {.capacity = capacity,
                                       .upload = upload,
                                       .download = download,
                                       .set_bytes = set_bytes,
                                       .begin_slice = mark_slice,
                                       .end_slice = mark_slice,
                                       .await_slice = await_slice};
static struct workspace space;
static struct execution run;
static struct variables variables = {.backend = &backend};
static struct image_subject subject = {
    &run, &unit, &variables, {-1, 0}, .most_slept_ms = INT64_MAX};
static struct store *const store = &subject.store;
static enum turn turn;

static enum turn on_slice(void *context, const struct slice *slice)
{
    (void)context, (void)slice;
    return turn;
}

/* As a new runner would. The addresses are unlike any value that the plan stores. */
static void begin_run(unsigned char garbage)
{
    space = (struct workspace){&backend, .manifest = &manifest};
    for (int i = 0; i < manifest.app.buffer_count; i++)
        space.addresses[i] = sizeof memory * GIB + (uint64_t)i * BUFFER_BYTES;
    memset(memory, garbage, sizeof memory);
    execution_begin(&run, &space, &unit, 0, manifest.app.step_count, on_slice, NULL);
}

static void begin(void)
{
    json_t *json = support_json(app_text);

    app_free(&manifest.app);
    store_destroy(store);
    if (!app_read(json, &manifest.app, &err) || !unit_parse(&manifest.app, "{}", &unit, &err) ||
        !store_create(store, checkpoint_half_bytes(&manifest, &unit, 0), &err))
        fail_msg("%s", err.message);
    json_decref(json);
    folder_remove("checkpoints");
    turn = TURN_PAUSE;
    begin_run(0);
}

static uint64_t sum(void)
{
    uint64_t value;

    download(NULL, &value, space.addresses[app_find_buffer(&manifest.app, "sum")], 8, &err);
    return value;
}

static void advance(void)
{
    if (!execution_advance(&run, &err))
        fail_msg("%s", err.message);
}

static bool save(int64_t run_ms)
{
    struct image_draft draft;

    return image_begin(&subject, run_ms, &draft, &err) &&
           image_complete(&draft, &backend, NULL, NULL, &err);
}

/* The work that the checkpoint saved, or 0 for a fresh start. */
static int64_t restore(void)
{
    enum image_fate fate;
    int64_t run_ms = 0;

    begin_run(0x55);
    assert_true(image_restore(&subject, &fate, &run_ms, &err));
    return fate == IMAGE_RESTORED ? run_ms : 0;
}

static void a_run_can_be_taken_up_from_every_place_where_it_pauses(void **state)
{
    static const enum turn turns[] = {TURN_PAUSE, TURN_PAUSE_WHEN_LEAN};

    (void)state;
    begin();
    turn = TURN_GO_ON;
    advance();
    const uint64_t undisturbed = sum();
    for (size_t i = 0; i < COUNT_OF(turns); i++) {
        int pauses = 0, deepest = 0;

        begin();
        for (turn = turns[i]; !execution_is_over(&run);) {
            advance();
            assert_true(place_is_sound(&run.place, &manifest.app));
            assert_true(turn == TURN_PAUSE || place_is_lean(&run.place, &manifest.app));
            assert_true(place_fraction(&run.place) >= 0 && place_fraction(&run.place) < 1);
            deepest = GREATER(deepest, run.place.depth);
            assert_true(save(++pauses));
            assert_int_equal(restore(), pauses);
        }
        assert_int_equal(sum(), undisturbed);
        assert_int_equal(deepest, turn == TURN_PAUSE ? 3 : 1);
    }
}

struct sketch {
    int next, depth, steps[3];
};

static struct place *place_like(struct sketch sketch)
{
    run.place = (struct place){.next = sketch.next, .depth = sketch.depth};
    for (int i = 0; i < 3; i++)
        run.place.frames[i] = (struct frame){0, 1, 3, 1, 1, 1, .step = sketch.steps[i]};
    return &run.place;
}

static void a_place_is_sound_only_with_the_loops_that_are_around_it(void **state)
{
    static const struct sketch sound[] = {
        {0, 0, {0}},       {1, 1, {0}},    {4, 1, {0}},  {5, 2, {0, 4}}, {6, 3, {0, 4, 5}},
        {7, 3, {0, 4, 5}}, {7, 2, {0, 4}}, {7, 1, {0}},  {7, 0, {0}},    {8, 0, {0}},
        {9, 1, {8}},       {10, 1, {8}},   {10, 0, {0}}, {11, 0, {0}},
    };
    static const struct sketch nonsense[] = {
        {-1, 0, {0}},      {12, 0, {0}},   {0, -1, {0}}, {6, APP_MAX_LOOP_DEPTH + 1, {0, 4, 5}},
        {0, 1, {0}},       {1, 0, {0}},    {2, 1, {1}},  {6, 2, {0, 4}},
        {6, 3, {0, 5, 4}}, {4, 2, {0, 4}}, {8, 1, {0}},  {9, 1, {1000}},
    };

    (void)state;
    begin();
    for (size_t i = 0; i < COUNT_OF(sound); i++)
        assert_true(place_is_sound(place_like(sound[i]), &manifest.app));
    for (size_t i = 0; i < COUNT_OF(nonsense); i++)
        assert_false(place_is_sound(place_like(nonsense[i]), &manifest.app));
}

static void a_checkpoint_with_a_senseless_loop_means_a_fresh_start(void **state)
{
    static const struct frame frames[] = {
        {2, 1, 3, 1, 1, 1, 5, 0},
        {0, 3, 3, 1, 1, 1, 5, 0},
        {0, 1, 3, 0, 1, 1, 5, 0},
        {0, 1, 3, 3, 1, 9, 5, 0},
        {0, 1, 3, 1, 0, 1, 5, 0},
        {0, 1, 3, 1, 1, 0, 5, 0},
        {0, 1, (wide_int)1 << 100, 1, 1, 1, 5, 0},
    };

    (void)state;
    begin();
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        place_like((struct sketch){6, 3, {0, 4, 5}})->frames[2] = frames[i];
        assert_true(save(1));
        assert_int_equal(restore(), 0);
        assert_int_equal(store_latest(store, &(int){0}).sequence, 0);
    }
}

static void a_place_that_would_skip_passes_is_not_sound(void **state)
{
    (void)state;
    begin();
    place_like((struct sketch){1, 1, {0}})->frames[0].length = 2;
    assert_false(place_is_sound(&run.place, &manifest.app));
    assert_false(place_is_sound(place_like((struct sketch){7, 1, {5}}), &manifest.app));
}

static void die_while_saving(int downloads)
{
    const pid_t child = fork();
    int status;

    if (child == 0) {
        memset(memory, 0xee, sizeof memory);
        downloads_to_live = downloads;
        _exit(save(999));
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static void a_kill_in_the_middle_of_a_save_leaves_the_one_before(void **state)
{
    (void)state;
    begin();
    die_while_saving(1);
    assert_int_equal(restore(), 0);
    begin_run(0);
    for (int i = 1; i <= 9; i++) {
        advance();
        const uint64_t saved = sum();
        assert_true(save(i));
        die_while_saving(i % 3);
        die_while_saving(2);
        assert_int_equal(restore(), i);
        assert_int_equal(sum(), saved);
    }
}

static void a_runner_leaves_a_held_half_alone(void **state)
{
    int half;

    (void)state;
    begin();
    for (int i = 1; i < 9; i += 4) {
        assert_true(save(i));
        store_latest(store, &half);
        store_hold(store, half);
        assert_true(save(i + 1) && save(i + 2) && save(i + 3));
        assert_int_equal(store_mark_of(store, half).run_ms, i);
        assert_int_equal(restore(), i + 3);
        store_hold(store, -1);
    }
}

static void a_hold_that_came_too_late_does_not_cost_the_only_checkpoint(void **state)
{
    struct image_draft dropped;

    (void)state;
    begin();
    assert_true(save(1) && save(2) && image_begin(&subject, 3, &dropped, &err));
    store_hold(store, dropped.half);
    die_while_saving(1);
    assert_int_equal(restore(), 2);
}

static bool shelve(struct checkpoint_mark mark, int half)
{
    const struct shelved shelved = {
        {7, .batch = "b", .values = json_object()}, {"GPU-a", DEVICE_CUDA, .model = "m"}, mark};
    const bool ok = shelf_write(".", &shelved, store, half, &err);

    json_decref(shelved.lease.values);
    return ok;
}

static void save_to_disk(int64_t run_ms)
{
    int half;

    assert_true(save(run_ms));
    const struct checkpoint_mark mark = store_latest(store, &half);
    assert_true(shelve(mark, half));
}

/* Whether a new store, as after a reboot, gets a checkpoint. */
static bool reads_back(void)
{
    const int64_t half_bytes = store->half_bytes;

    store_destroy(store);
    assert_true(store_create(store, half_bytes, &err));
    const bool ok = shelf_read(".", 7, store, &err);
    assert_int_equal(store_latest(store, &(int){0}).sequence > 0, ok);
    return ok;
}

static void flip(int fd, int64_t offset, int bit)
{
    unsigned char byte;

    assert_true(file_read_at(fd, &byte, 1, offset));
    byte ^= 1 << bit;
    assert_true(file_write_at(fd, &byte, 1, offset));
}

static void a_flipped_bit_in_any_byte_of_a_file_is_noticed(void **state)
{
    (void)state;
    begin();
    for (int i = 0; i < 9; i++)
        advance();
    const uint64_t saved = sum();
    save_to_disk(1234);
    const int fd = open(FILE_OF_TASK, O_RDWR);
    const int64_t size_bytes = lseek(fd, 0, SEEK_END);
    for (int64_t at = 0; at < size_bytes; at++) {
        flip(fd, at, (int)(at % 8));
        assert_false(reads_back());
        assert_int_equal(err.code, ERR_INVALID);
        flip(fd, at, (int)(at % 8));
    }
    assert_true(reads_back());
    assert_int_equal(restore(), 1234);
    assert_int_equal(sum(), saved);
    for (int64_t left = size_bytes - 1; left >= 0; left = left * 7 / 8 - 1)
        assert_false(ftruncate(fd, left) != 0 || reads_back());
    close(fd);
}

static void a_half_that_was_overtaken_is_not_written(void **state)
{
    struct image_draft draft;
    int half;

    (void)state;
    begin();
    save_to_disk(1);
    assert_true(save(2));
    const struct checkpoint_mark mark = store_latest(store, &half);
    assert_true(save(3) && image_begin(&subject, 4, &draft, &err));
    assert_false(shelve(mark, half));
    assert_true(image_complete(&draft, &backend, NULL, NULL, &err));
    assert_false(shelve(mark, half));
    assert_int_equal(err.code, ERR_CONFLICT);
    assert_false(file_exists(FILE_OF_TASK ".new"));
    assert_true(reads_back());
    assert_int_equal(restore(), 1);
}

static void add_run_ms(void *total, const struct shelved *shelved)
{
    assert_int_equal(shelved->lease.task, 7);
    assert_string_equal(shelved->device.id, "GPU-a");
    *(int64_t *)total += shelved->mark.run_ms;
}

static void a_restart_takes_up_whole_files_and_removes_the_rest(void **state)
{
    int64_t total_ms = 0;

    (void)state;
    begin();
    save_to_disk(1234);
    assert_true(file_copy(FILE_OF_TASK, FILE_OF_TASK ".new", &err) &&
                file_copy(FILE_OF_TASK, "checkpoints/8", &err) &&
                file_write("checkpoints/9", "", 0, 0600, &err));
    assert_false(shelf_read(".", 8, store, &err));
    shelf_recover(".", add_run_ms, &total_ms);
    assert_int_equal(total_ms, 1234);
    assert_true(reads_back());
    shelf_remove(".", 7);
    assert_true(folder_is_empty("checkpoints"));
}

static void a_store_takes_no_more_than_the_machine_can_spare(void **state)
{
    struct store huge;

    (void)state;
    assert_false(store_create(&huge, sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 3, &err));
    assert_int_equal(err.code, ERR_TOO_LARGE);
    assert_int_equal(store_latest(&huge, &(int){0}).sequence, 0);
}

static void checkpoints_go_often_to_memory_and_seldom_to_disk(void **state)
{
    (void)state;
    for (int64_t size_bytes = KIB; size_bytes <= 64 * GIB; size_bytes *= 2) {
        const int64_t disk_ms = shelf_interval_ms(size_bytes, 60000);

        for (int64_t stall_ms = 0; stall_ms < 10000; stall_ms = 3 * stall_ms + 1) {
            const int64_t memory_ms = saver_interval_ms(size_bytes, stall_ms);

            assert_true(memory_ms >= GREATER(100 * stall_ms, 1000));
            assert_true(memory_ms < 5000 || size_bytes > GIB || stall_ms >= 50);
        }
        assert_in_range(disk_ms, 60000, 3600000);
        assert_true(disk_ms == 3600000 || size_bytes * 86400000 / disk_ms < 9 * GIB);
        assert_in_range(shelf_parked_ms(size_bytes), 0, size_bytes <= MIB ? 1000 : 60000);
    }
    assert_int_equal(shelf_interval_ms(MIB, 60000), 60000);
    assert_int_equal(shelf_interval_ms(GIB, 86400000), 86400000);
}

/* H, F, T and E are the kinds of mishap with the unit alone, and s is a fault beside others. A + is
 * a checkpoint a minute further on. Each remedy is given by its initial. */
static void assert_remedies(const char *story, const char *expected)
{
    struct history history = {0};
    struct mishap mishap = {0};
    char remedies[64] = "";
    const char *kinds = "HFTE";

    for (char *remedy = remedies; *story; story++) {
        if (*story == '+') {
            mishap.saved_ms += 60000;
            continue;
        }
        mishap.was_alone = *story != 's';
        mishap.kind = mishap.was_alone ? strchr(kinds, *story) - kinds : MISHAP_FAULT;
        *remedy = "rbhf"[blame_judge(&history, &mishap)];
        assert_true(*story == 'H' || history.runs_alone);
        mishap.saved_ms *= *remedy++ != 'b';
        mishap.was_restored = mishap.saved_ms > 0;
    }
    assert_string_equal(remedies, expected);
}

static void a_unit_is_blamed_only_for_a_fault_that_comes_twice_when_it_is_alone(void **state)
{
    static const char *const cases[][2] = {
        {"FF", "rf"},         {"EE", "rf"},           {"TT", "rh"},
        {"sssFF", "rrrrf"},   {"HFHF", "rrrf"},       {"+FF", "rf"},
        {"F+F+F+F", "rrrr"},  {"HHH", "rrh"},         {"+HHHHHHHHHHHH", "rrrrrrrrrrrh"},
        {"+HFF+FF", "rrbrf"}, {"+HFF+HFF", "rrbrrf"},
    };
    struct history history = {0};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_remedies(cases[i][0], cases[i][1]);
    for (int64_t kills = 1; kills <= 100; kills++)
        assert_int_equal(blame_judge(&history, &(struct mishap){MISHAP_HOST, true, true, kills}),
                         REMEDY_RESUME);
    blame_judge(&history, &(struct mishap){MISHAP_FAULT, .saved_ms = 100});
    blame_note_progress(&history, 101);
    assert_true(history.runs_alone);
    blame_note_progress(&history, 60000);
    assert_false(history.runs_alone);
}

static void a_slow_launch_and_then_one_fault_do_not_fail_a_unit(void **state)
{
    (void)state;
    assert_remedies("TFF", "rrf");
}

RUN_TESTS(cmocka_unit_test(a_run_can_be_taken_up_from_every_place_where_it_pauses),
          cmocka_unit_test(a_place_is_sound_only_with_the_loops_that_are_around_it),
          cmocka_unit_test(a_checkpoint_with_a_senseless_loop_means_a_fresh_start),
          cmocka_unit_test(a_place_that_would_skip_passes_is_not_sound),
          cmocka_unit_test(a_kill_in_the_middle_of_a_save_leaves_the_one_before),
          cmocka_unit_test(a_runner_leaves_a_held_half_alone),
          cmocka_unit_test(a_hold_that_came_too_late_does_not_cost_the_only_checkpoint),
          cmocka_unit_test(a_flipped_bit_in_any_byte_of_a_file_is_noticed),
          cmocka_unit_test(a_half_that_was_overtaken_is_not_written),
          cmocka_unit_test(a_restart_takes_up_whole_files_and_removes_the_rest),
          cmocka_unit_test(a_store_takes_no_more_than_the_machine_can_spare),
          cmocka_unit_test(checkpoints_go_often_to_memory_and_seldom_to_disk),
          cmocka_unit_test(a_unit_is_blamed_only_for_a_fault_that_comes_twice_when_it_is_alone),
          cmocka_unit_test(a_slow_launch_and_then_one_fault_do_not_fail_a_unit))
