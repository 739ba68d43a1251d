/* Drives common/program_client.h for tests/harness/confined.py. It runs the job that a JSON file
 * describes, or with no file checks the system, and prints each event as a line of JSON. On stdin
 * it takes "pause", "resume", "kill", "stop" and "has PID", one to a write, each answered by a
 * line. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/os/family.h"
#include "common/program_client.h"

static struct runner runner;

static void say(json_t *json)
{
    json_print(json);
    fflush(stdout);
    json_decref(json);
}

static int read_files(const json_t *list, struct program_file *files)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *file = json_array_get(list, i);

        files[i] = (struct program_file){json_string_at(file, "name"), json_string_at(file, "path"),
                                         json_integer_at(file, "max_bytes")};
    }
    return (int)json_array_size(list);
}

static void read_words(const json_t *list, const char **words)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        words[i] = json_string_value(json_array_get(list, i));
}

static bool start(const json_t *json, struct error *err)
{
    /* With room for more than is allowed. */
    static struct program_file files[3][2 * PROGRAM_MOST_FILES];
    static const char *words[2][2 * PROGRAM_MOST_WORDS];
    const struct program_job job = {
        .device_id = json_string_at(json, "device"),
        .files = files[0],
        .inputs = files[1],
        .outputs = files[2],
        .file_count = read_files(json_object_get(json, "files"), files[0]),
        .input_count = read_files(json_object_get(json, "inputs"), files[1]),
        .output_count = read_files(json_object_get(json, "outputs"), files[2]),
        .arguments = words[0],
        .variables = words[1],
        .limits = {.memory_bytes = json_integer_at(json, "memory_bytes"),
                   .pause_bytes = json_integer_at(json, "pause_bytes"),
                   .reserve_bytes = json_integer_at(json, "reserve_bytes"),
                   .scratch_bytes = json_integer_at(json, "scratch_bytes"),
                   .printed_bytes = json_integer_at(json, "printed_bytes"),
                   .time_ms = json_integer_at(json, "time_ms"),
                   .threads = json_integer_at(json, "threads")},
        .has_terminal = json_is_true(json_object_get(json, "terminal")),
        .is_guest = json_is_true(json_object_get(json, "guest"))};

    read_words(json_object_get(json, "arguments"), words[0]);
    read_words(json_object_get(json, "variables"), words[1]);
    return program_start(&runner, &job, err);
}

static void obey(void)
{
    char order[64] = "";

    if (read(STDIN_FILENO, order, sizeof order - 1) <= 0 || text_equal(order, "stop\n"))
        program_stop(&runner);
    else if (text_equal(order, "pause\n"))
        program_pause(&runner);
    else if (text_equal(order, "resume\n"))
        program_resume(&runner);
    else if (text_equal(order, "kill\n"))
        program_kill(&runner);
    say(json_pack("{ss sb}", "event", "answer", "has",
                  text_starts_with(order, "has ") &&
                      family_has(runner.pid, strtoll(order + 4, NULL, 10))));
}

static void add_ending(json_t *json, const struct program_ending *ending)
{
    static const char *const names[] = {"exited",        "signalled",  "over memory", "over time",
                                        "over printing", "bad output", "lost"};
    json_t *sizes = json_array();

    for (int i = 0; i < PROGRAM_MOST_FILES; i++)
        json_array_append_new(sizes, json_integer(ending->output_bytes[i]));
    json_object_update_new(json, json_pack("{ss si ss sI sI so}", "how", names[ending->how],
                                           "status", ending->status, "message", ending->message,
                                           "run_ms", (json_int_t)ending->run_ms, "peak",
                                           (json_int_t)ending->peak_memory_bytes, "sizes", sizes));
}

static json_t *describe(const struct program_event *event)
{
    static const char *const names[] = {"",       "started", "stdout", "stderr",
                                        "paused", "resumed", "ended"};
    json_t *json = json_pack("{ss si}", "event", names[event->kind], "runner", runner.pid);
    struct text hex = {0};

    for (size_t i = 0; i < event->size; i++)
        text_printf(&hex, "%02x", event->bytes[i]);
    json_object_set_new(json, "hex", json_string(text_string(&hex)));
    text_free(&hex);
    if (event->kind == PROGRAM_ENDED)
        add_ending(json, &event->ending);
    return json;
}

static bool follow(struct error *err)
{
    struct program_event event;

    do {
        if (!program_next(&runner, STDIN_FILENO, INT64_MAX, &event, err))
            return false;
        if (event.kind == PROGRAM_NOTHING)
            obey();
        else
            say(describe(&event));
    } while (event.kind != PROGRAM_ENDED);
    return true;
}

int main(int argc, char **argv)
{
    json_t *job = NULL;
    struct error err;

    base_start();
    const bool ok =
        argc < 2 ? program_check_system(&err)
                 : json_read_file(argv[1], 4 * MIB, &job, &err) && start(job, &err) && follow(&err);
    if (!ok)
        say(json_pack("{ss so sb}", "event", "failed", "message", json_printable(err.message),
                      "by_unit", err.code == ERR_UNIT));
    json_decref(job);
    return !ok;
}
