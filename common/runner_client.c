#include "common/runner_client.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"

/* A driver that is loading, or waking several cards, can take many seconds. */
#define START_TIMEOUT_MS 60000
#define MAX_VARIABLES_PASSED 16

/* The runner gets only what the loader and the driver need: our environment may hold tokens. */
static void choose_environment(const char *chosen[MAX_VARIABLES_PASSED + 1])
{
    static const char *const passed[] = {
        "CUDA_VISIBLE_DEVICES=", "CUDA_DEVICE_ORDER=", "CUDA_FORCE_PTX_JIT=", "LD_LIBRARY_PATH="};
    int count = 0;

    chosen[count++] = "CUDA_CACHE_DISABLE=1"; /* its cache is a folder, and the runner has none */
    for (char **entry = environ; *entry && count < MAX_VARIABLES_PASSED; entry++)
        for (size_t i = 0; i < COUNT_OF(passed); i++)
            if (text_starts_with(*entry, passed[i]))
                chosen[count++] = *entry;
    chosen[count] = NULL;
}

static bool spawn(struct runner *runner, const char **argv, struct error *err)
{
    const char *environment[MAX_VARIABLES_PASSED + 1];
    int channel[2] = {-1, -1}, output[2] = {-1, -1};
    struct path program;

    choose_environment(environment);
    argv[0] = program.text;
    const bool ok =
        process_find_sibling("lull-runner", &program, err) &&
        ((socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) == 0 &&
          pipe2(output, O_CLOEXEC) == 0 && fcntl(output[0], F_SETFL, O_NONBLOCK) == 0) ||
         error_errno(err, "cannot make a channel for the runner")) &&
        process_start(&(struct process_setup){argv, environment, NULL, output[1], channel[1]},
                      &runner->pid, err);
    argv[0] = NULL;
    file_close(&channel[1]);
    file_close(&output[1]);
    runner->channel = channel[0];
    runner->output_fd = output[0];
    runner->last_words[0] = '\0';
    if (ok)
        return true;
    runner->pid = 0;
    file_close(&runner->channel);
    file_close(&runner->output_fd);
    return error_recode(err, ERR_SYSTEM);
}

/* Keeps the last line that the runner printed. Returns whether there may be more to read now. */
static bool take_output(struct runner *runner)
{
    char chunk[4096], *rest = NULL;
    const ssize_t size =
        runner->output_fd < 0 ? -1 : read(runner->output_fd, chunk, sizeof chunk - 1);

    if (size == 0)
        file_close(&runner->output_fd);
    if (size <= 0)
        return false;
    chunk[size] = '\0';
    for (char *line = strtok_r(chunk, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        text_copy_printable(runner->last_words, sizeof runner->last_words, line);
        if (runner->options.echoes_output)
            log_line("%s", line);
    }
    return true;
}

static int reap(struct runner *runner)
{
    kill(runner->pid, SIGKILL);
    const int status = process_wait(runner->pid);
    while (take_output(runner))
        continue;
    runner->pid = 0;
    file_close(&runner->channel);
    file_close(&runner->output_fd);
    return status;
}

void runner_stop(struct runner *runner)
{
    if (runner->pid)
        reap(runner);
    packet_clear(&runner->packet);
}

/* Only a CPU variant runs inside the runner, so only there is a crash the app's doing. */
static bool explain_death(struct runner *runner, bool has_bundle, struct error *err)
{
    const int status = reap(runner), signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    const bool from_outside =
        signal == SIGKILL || signal == SIGTERM || signal == SIGHUP || signal == SIGINT;
    const bool by_app = has_bundle && runner->options.device.kind == DEVICE_CPU && !from_outside;
    const char *who = by_app ? "the CPU variant" : "the runner";

    error_record(err, by_app ? ERR_UNIT : ERR_SYSTEM, "%s ", who);
    if (signal == SIGSYS || (!signal && WEXITSTATUS(status) == RUNNER_EXIT_STOPPED))
        error_append(err, "was stopped by its confinement");
    else if (by_app && signal == SIGILL)
        error_append(err, "trapped, as it does on a shift by a type's whole width, or a real that "
                          "does not fit its integer");
    else if (signal)
        error_append(err, "died (%s)", strsignal(signal));
    else
        error_append(err, "exited with status %d", WEXITSTATUS(status));
    if (runner->last_words[0])
        error_append(err, ": %s", runner->last_words);
    return false;
}

static bool broke_protocol(struct runner *runner, struct error *err)
{
    runner_stop(runner);
    return error_set(err, runner->options.device.kind == DEVICE_CPU ? ERR_UNIT : ERR_SYSTEM,
                     "the runner sent something that it should not");
}

/* Returns whether the channel is readable, as opposed to `wake_fd` or the deadline (0 for none). */
static bool await_channel(struct runner *runner, int wake_fd, int64_t deadline_ms)
{
    for (;;) {
        struct pollfd fds[] = {
            {runner->channel, POLLIN, 0}, {runner->output_fd, POLLIN, 0}, {wake_fd, POLLIN, 0}};
        const int64_t left_ms = deadline_ms ? GREATER(deadline_ms - clock_monotonic_ms(), 0) : -1;

        poll(fds, COUNT_OF(fds), (int)left_ms);
        if (fds[1].revents)
            take_output(runner);
        if (fds[2].revents || fds[0].revents || left_ms == 0)
            return fds[0].revents && !fds[2].revents;
    }
}

static bool receive(struct runner *runner, bool has_bundle, struct error *err)
{
    struct packet *packet = &runner->packet;

    packet_clear(packet);
    if (!channel_receive(runner->channel, false, packet, err))
        return err->code == ERR_GONE ? explain_death(runner, has_bundle, err)
                                     : broke_protocol(runner, err);
    /* What one unit printed must not end up in another's reason. */
    if (packet->kind == PACKET_DONE || packet->kind == PACKET_FAILED)
        runner->last_words[0] = '\0';
    if (packet->kind != PACKET_FAILED)
        return true;
    error_record(err,
                 json_is_true(json_object_get(packet->json, "by_unit")) ? ERR_UNIT : ERR_SYSTEM,
                 "%s", json_string_at(packet->json, "message"));
    if (!json_is_true(json_object_get(packet->json, "carries_on")))
        runner_stop(runner);
    return false;
}

static bool receive_greeting(struct runner *runner, enum packet_kind kind, struct error *err)
{
    if (!await_channel(runner, -1, clock_monotonic_ms() + START_TIMEOUT_MS))
        return error_set(err, ERR_SYSTEM,
                         "the runner did not start within %s; is the GPU driver stuck?",
                         word_duration(START_TIMEOUT_MS).text);
    if (!receive(runner, false, err))
        return false;
    return (runner->packet.kind == kind &&
            text_equal(json_string_at(runner->packet.json, "version"), LULL_VERSION)) ||
           error_set(err, ERR_SYSTEM,
                     "lull-runner is of another version than " LULL_VERSION
                     "; after an upgrade, restart this program");
}

bool runner_list_gpus(struct device gpus[HOST_MAX_DEVICES], int *count, struct error *err)
{
    struct runner runner = {0};
    const char *argv[] = {NULL, "list", NULL};
    json_t *list = NULL;
    bool ok = spawn(&runner, argv, err) && receive_greeting(&runner, PACKET_DEVICES, err) &&
              json_get_array(runner.packet.json, "devices", HOST_MAX_DEVICES - 1, &list, err);

    for (size_t i = 0; ok && i < json_array_size(list); i++)
        ok = device_from_json(json_array_get(list, i), &gpus[i], err);
    *count = ok ? (int)json_array_size(list) : 0;
    runner_stop(&runner);
    return ok;
}

/* Hashes each file, and sends the very descriptors that were hashed. Takes over `json`. */
static bool send_files(struct runner *runner, enum packet_kind kind, json_t *json,
                       const struct bundle_file *files, int count,
                       const struct file_locator *locator, struct error *err)
{
    int fds[PACKET_MAX_FDS], opened = 0;
    bool ok = true;

    while (ok && opened < count) {
        const struct bundle_file *file = &files[opened];

        ok = hash_open_checked(locator->locate(locator->context, file->name, &file->ref).text,
                               file->name, &file->ref, &fds[opened], err);
        opened += ok;
    }
    /* If the runner has gone, runner_next finds out why. */
    ok = ok && (channel_send(runner->channel, kind, json_incref(json), fds, opened, err) ||
                err->code == ERR_GONE);
    json_decref(json);
    while (opened > 0)
        close(fds[--opened]);
    return ok;
}

static bool send_bundle(struct runner *runner, const struct manifest *manifest,
                        const struct file_locator *locator, struct error *err)
{
    const struct bundle_file *needed[MANIFEST_MAX_FILES];
    const int count = manifest_files_for(manifest, runner->options.device.kind, needed);
    struct bundle_file files[MANIFEST_MAX_FILES + 1] = {
        {MANIFEST_FILE, {manifest->id, manifest->size_bytes}}};

    for (int i = 0; i < count; i++)
        files[i + 1] = *needed[i];
    return send_files(runner, PACKET_LOAD, json_object(), files, count + 1, locator, err);
}

bool runner_start(struct runner *runner, const struct runner_options *options,
                  const struct manifest *manifest, const struct file_locator *files,
                  struct error *err)
{
    const struct word threads = word_printf("%d", GREATER(options->cpu_threads, 1));
    const struct word memory = word_printf("%" PRId64, options->device.memory_bytes);
    const char *argv[] = {NULL,
                          "serve",
                          options->device.id,
                          "--threads",
                          threads.text,
                          "--memory",
                          memory.text,
                          options->accepts_weak_confinement ? "--accept-weak-confinement" : NULL,
                          NULL};

    runner->options = *options;
    if (manifest_runs_on(manifest, &options->device, err) && spawn(runner, argv, err) &&
        receive_greeting(runner, PACKET_CONFINED, err) && send_bundle(runner, manifest, files, err))
        return true;
    runner_stop(runner);
    return false;
}

bool runner_queue(struct runner *runner, const struct app *app, const struct unit *unit,
                  const struct file_locator *inputs, struct error *err)
{
    struct bundle_file files[APP_MAX_BUFFERS];
    int count = 0;

    for (int i = 0; i < app->buffer_count; i++)
        if (app->buffers[i].role == ROLE_INPUT)
            files[count++] = (struct bundle_file){app->buffers[i].name, unit->inputs[i]};
    return send_files(runner, PACKET_RUN, unit_to_json(app, unit), files, count, inputs, err);
}

bool runner_next(struct runner *runner, int wake_fd, struct runner_event *event, struct error *err)
{
    const struct packet *packet = &runner->packet;

    *event = (struct runner_event){.kind = RUNNER_WOKEN};
    if (!await_channel(runner, wake_fd, 0))
        return true;
    if (!receive(runner, true, err))
        return false;
    if (packet->kind == PACKET_DATA) {
        *event = (struct runner_event){RUNNER_DATA, .bytes = packet->bytes, .size = packet->size};
    } else if (packet->kind == PACKET_PROGRESS) {
        const double fraction = json_number_value(json_object_get(packet->json, "fraction"));

        *event =
            (struct runner_event){RUNNER_PROGRESS, .fraction = LESSER(GREATER(fraction, 0), 1)};
    } else if (packet->kind == PACKET_DONE &&
               json_get_integer(packet->json, "run_ms", 0, INT64_C(1) << 40, &event->run_ms, err)) {
        event->kind = RUNNER_DONE;
    } else {
        return broke_protocol(runner, err);
    }
    return true;
}
