#include "common/runner_client.h"

#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

#include "common/protocol.h"

bool runner_list_gpus(int wake_fd, struct device gpus[HOST_MAX_DEVICES], int *count,
                      struct error *err)
{
    struct runner runner = {0};
    const char *argv[] = {NULL, "list", NULL};
    json_t *list = NULL;
    bool ok = runner_spawn(&runner, argv, err) &&
              runner_await_greeting(&runner, PACKET_DEVICES, wake_fd, err) &&
              json_get_array(runner.packet.json, "devices", HOST_MAX_DEVICES - 1, &list, err);

    for (size_t i = 0; ok && i < json_array_size(list); i++)
        ok = device_from_json(json_array_get(list, i), &gpus[i], err);
    *count = ok ? (int)json_array_size(list) : 0;
    runner_stop(&runner);
    return ok;
}

bool runner_start(struct runner *runner, const struct runner_options *options, struct error *err)
{
    const struct word numbers[] = {word_printf("--threads=%d", GREATER(options->cpu_threads, 1)),
                                   word_printf("--memory=%" PRId64, options->device.memory_bytes),
                                   word_printf("--lanes=%d", GREATER(options->lanes, 1)),
                                   word_printf("--width=%d", GREATER(options->width, 1))};
    const char *argv[16] = {NULL, "serve", options->device.id};
    int count = 3;

    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        argv[count++] = numbers[i].text;
    if (options->accepts_weak_confinement)
        argv[count++] = "--accept-weak-confinement";
    if (options->tests_itself)
        argv[count++] = "--self-test";
    if (options->is_guest)
        argv[count] = "--guest";
    return runner_spawn(runner, argv, err);
}

struct parcel {
    enum packet_kind kind;
    json_t *json;
    struct bundle_file files[MANIFEST_MAX_FILES + 1];
    int file_count;
    const struct store *store; /* goes last, if there is one */
};

/* Hashes each file, and sends the very descriptors that were hashed. Takes over the JSON. */
static bool send_parcel(struct runner *runner, const struct parcel *parcel,
                        const struct file_locator *locator, struct error *err)
{
    const bool has_store = parcel->store && parcel->store->half_bytes;
    int fds[PACKET_MAX_FDS], opened = 0;
    bool ok = true;

    while (ok && opened < parcel->file_count) {
        const struct bundle_file *file = &parcel->files[opened];

        ok = hash_open_checked(locator->locate(locator->context, file->name, &file->ref).text,
                               file->name, &file->ref, &fds[opened], err);
        opened += ok;
    }
    if (has_store)
        fds[opened] = parcel->store->fd;
    /* If the runner has gone, runner_next finds out why. */
    ok = ok && (channel_send(runner->channel, parcel->kind, json_incref(parcel->json), fds,
                             opened + has_store, err) ||
                err->code == ERR_GONE);
    json_decref(parcel->json);
    while (opened > 0)
        close(fds[--opened]);
    return ok;
}

bool runner_load(struct runner *runner, const struct manifest *manifest, enum device_kind kind,
                 const struct file_locator *files, struct error *err)
{
    const struct bundle_file *needed[MANIFEST_MAX_FILES];
    const int count = manifest_files_for(manifest, kind, needed);
    struct parcel parcel = {PACKET_LOAD,
                            json_object(),
                            {{MANIFEST_FILE, {manifest->id, manifest->size_bytes}}},
                            .file_count = count + 1};

    for (int i = 0; i < count; i++)
        parcel.files[i + 1] = *needed[i];
    runner->holds_app = kind == DEVICE_CPU;
    return send_parcel(runner, &parcel, files, err);
}

bool runner_is_listening(const struct runner *runner)
{
    return poll(&(struct pollfd){runner->channel, POLLOUT, 0}, 1, 0) > 0;
}

bool runner_queue_probed(struct runner *runner, const struct runner_job *job,
                         const struct probe_orders *probe, const struct file_locator *inputs,
                         struct error *err)
{
    struct parcel parcel = {PACKET_RUN, unit_to_json(job->app, job->unit), .store = &job->store};

    json_object_set_new(parcel.json, "job", json_integer(job->id));
    json_object_set_new(parcel.json, "half_bytes", json_integer(job->store.half_bytes));
    if (probe)
        json_object_set_new(parcel.json, PROBE_KEY, probe_orders_to_json(probe));
    for (int i = 0; i < job->app->buffer_count; i++)
        if (job->app->buffers[i].role == ROLE_INPUT)
            parcel.files[parcel.file_count++] =
                (struct bundle_file){job->app->buffers[i].name, job->unit->inputs[i]};
    return send_parcel(runner, &parcel, inputs, err);
}

bool runner_queue(struct runner *runner, const struct runner_job *job,
                  const struct file_locator *inputs, struct error *err)
{
    return runner_queue_probed(runner, job, NULL, inputs, err);
}

void runner_pace(struct runner *runner, int percent)
{
    struct error unused; /* runner_next will meet it too */

    channel_send(runner->channel, PACKET_PACE, json_pack("{si}", "percent", percent), NULL, 0,
                 &unused);
}

static bool read_pulse(const json_t *json, struct runner_event *event, struct error *err)
{
    json_t *jobs = NULL;
    bool ok = json_get_array(json, "jobs", RUNNER_MAX_LANES, &jobs, err) &&
              json_get_int(json, "width", 1, RUNNER_MAX_LANES, &event->width, err) &&
              json_get_int(json, "room", 0, RUNNER_MAX_LANES, &event->room, err);

    event->pulse_count = (int)json_array_size(jobs);
    for (int i = 0; ok && i < event->pulse_count; i++) {
        const json_t *job = json_array_get(jobs, (size_t)i);
        const double fraction = json_number_value(json_object_get(job, "fraction"));
        struct job_pulse *pulse = &event->pulses[i];

        pulse->fraction = LESSER(GREATER(fraction, 0), 1);
        ok = json_get_integer(job, "job", 0, INT64_MAX, &pulse->job, err) &&
             json_get_integer(job, "launch_ms", 0, DURATION_MAX_MS, &pulse->launch_ms, err) &&
             json_get_integer(job, "quiet_ms", 0, DURATION_MAX_MS, &pulse->quiet_ms, err);
    }
    return ok;
}

static bool read_event(const struct packet *packet, struct runner_event *event, struct error *err)
{
    const json_t *json = packet->json;

    event->job = json_integer_at(json, "job");
    switch (packet->kind) {
    case PACKET_LOADED:
        event->kind = RUNNER_LOADED;
        return json_get_integer(json, "variable_bytes", 0, UNIT_MAX_MEMORY_BYTES,
                                &event->variable_bytes, err);
    case PACKET_PULSE:
        event->kind = RUNNER_PULSE;
        return read_pulse(json, event, err);
    case PACKET_OUTPUTS:
        event->kind = RUNNER_OUTPUTS;
        return true;
    case PACKET_DATA:
        event->kind = RUNNER_DATA;
        event->bytes = packet->bytes;
        event->size = packet->size;
        return true;
    case PACKET_DONE:
        event->kind = RUNNER_DONE;
        return json_get_integer(json, "run_ms", 0, DURATION_MAX_MS, &event->run_ms, err);
    case PACKET_FAILED:
        event->kind = RUNNER_FAILED;
        error_record(err, ERR_UNIT, "%s", json_string_at(json, "message"));
        return true;
    default:
        event->kind = packet->kind == PACKET_HALTED ? RUNNER_HALTED : RUNNER_LEFT;
        return packet->kind == PACKET_HALTED || packet->kind == PACKET_LEFT;
    }
}

bool runner_next(struct runner *runner, int wake_fd, int64_t until_ms, struct runner_event *event,
                 struct error *err)
{
    event->kind = RUNNER_QUIET;
    if (!runner_await(runner, wake_fd, until_ms))
        return true;
    if (!runner_receive(runner, err))
        return false;
    if (runner->packet.kind == PACKET_CONFINED) {
        event->kind = RUNNER_CONFINED;
        return runner_check_greeting(runner, PACKET_CONFINED, err);
    }
    if (!read_event(&runner->packet, event, err))
        return runner_broke_protocol(runner, err);
    /* What one unit printed must not end up in another's reason. */
    if (event->kind == RUNNER_DONE || event->kind == RUNNER_FAILED)
        runner->last_words[0] = '\0';
    if (event->kind == RUNNER_LEFT)
        runner_stop(runner);
    return true;
}
