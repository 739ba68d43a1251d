/* lull-runner: runs one bundle's units on one device, confined. It is started by lull-agent or
 * `lull test`, and talks to them through common/channel.h. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/runner/buffers.h"
#include "agent/runner/execution.h"
#include "agent/runner/sandbox.h"
#include "common/channel.h"
#include "common/clock.h"
#include "common/command.h"
#include "common/file.h"

#define PROGRESS_EVERY_MS 500
#define DOWNLOAD_BYTES ((size_t)(4 * MIB))

struct service {
    struct workspace space;
    struct buffers buffers;
    struct packet packet;
    struct unit unit;
};

static bool send_json(enum packet_kind kind, json_t *json, struct error *err)
{
    return channel_send(CHANNEL_FD, kind, json, NULL, 0, err);
}

static bool send_failure(const struct error *failure, bool carries_on)
{
    struct error unused;

    fflush(stdout);
    return send_json(PACKET_FAILED,
                     json_pack("{so sb sb}", "message", json_printable(failure->message), "by_unit",
                               failure->code == ERR_UNIT, "carries_on", carries_on),
                     &unused);
}

static void send_progress(double fraction)
{
    static int64_t last_ms;
    struct error unused;

    if (clock_monotonic_ms() - last_ms < PROGRESS_EVERY_MS)
        return;
    last_ms = clock_monotonic_ms();
    send_json(PACKET_PROGRESS, json_pack("{sf}", "fraction", fraction), &unused);
}

static bool send_buffer(const struct workspace *space, int buffer, size_t size, struct error *err)
{
    char *chunk = memory_new(LESSER(size, DOWNLOAD_BYTES), 1);
    bool ok = true;

    for (size_t done = 0; ok && done < size; done += DOWNLOAD_BYTES) {
        const size_t got = LESSER(size - done, DOWNLOAD_BYTES);

        ok = space->backend->download(chunk, space->addresses[buffer] + done, got, err);
        for (size_t sent = 0; ok && sent < got; sent += PACKET_MAX_BYTES)
            ok = channel_send_data(CHANNEL_FD, chunk + sent,
                                   LESSER(got - sent, (size_t)PACKET_MAX_BYTES), err);
    }
    free(chunk);
    return ok;
}

static bool receive(struct service *service, enum packet_kind kind, struct error *err)
{
    packet_clear(&service->packet);
    return channel_receive(CHANNEL_FD, true, &service->packet, err) &&
           (service->packet.kind == kind ||
            error_set(err, ERR_SYSTEM, "the runner was sent the wrong packet"));
}

static bool read_manifest(int fd, struct manifest **manifest, struct error *err)
{
    const off_t size = lseek(fd, 0, SEEK_END);

    if (size < 0 || size > MANIFEST_MAX_BYTES)
        return error_set(err, ERR_SYSTEM, "the runner was sent no manifest");
    struct text text = {memory_new((size_t)size + 1, 1), (size_t)size, (size_t)size + 1};
    const bool ok = (file_read_at(fd, text.bytes, text.size, 0) ||
                     error_errno(err, "cannot read the manifest")) &&
                    manifest_parse(&text, manifest, err);
    text_free(&text);
    return ok;
}

static bool load_bundle(struct service *service, struct error *err)
{
    struct workspace *space = &service->space;
    int *fds = service->packet.fds;
    struct manifest *manifest;

    if (!receive(service, PACKET_LOAD, err) || !read_manifest(fds[0], &manifest, err))
        return false;
    space->manifest = manifest;
    service->buffers = (struct buffers){
        .backend = space->backend, .app = &manifest->app, .writable = manifest->writable};
    const int code_fd = fds[1];
    fds[1] = -1;
    if (!space->backend->load(manifest, code_fd, err) ||
        !unit_for_setup(&manifest->app, &service->unit, err) ||
        !buffers_make_tables(&service->buffers, &service->unit, fds + 2, err))
        return false;
    buffers_addresses(&service->buffers, space->addresses);
    if (!execution_run(space, &service->unit, 0, manifest->app.setup_count, NULL, err))
        return false;
    buffers_seal_tables(&service->buffers, space->addresses);
    return space->backend->keep_variables(manifest, err);
}

/* Fails only if the runner cannot go on to another unit. */
static bool run_unit(struct service *service, struct error *err)
{
    struct workspace *space = &service->space;
    const struct app *app = &space->manifest->app;
    const struct unit *unit = &service->unit;

    if (!receive(service, PACKET_RUN, err))
        return false;
    const int64_t began_ms = clock_monotonic_ms();
    if (!unit_read(app, service->packet.json, &service->unit, err) ||
        !buffers_prepare(&service->buffers, unit, service->packet.fds, err) ||
        !space->backend->reset_variables(err))
        return false;
    packet_clear(&service->packet);
    buffers_addresses(&service->buffers, space->addresses);
    if (!execution_run(space, unit, app->setup_count, app->step_count, send_progress, err))
        return !space->backend_failed && send_failure(err, true);
    for (int i = 0; i < app->output_count; i++)
        if (!send_buffer(space, app->outputs[i],
                         (size_t)unit_buffer_bytes(app, unit, app->outputs[i]), err))
            return false;
    fflush(stdout);
    return send_json(PACKET_DONE,
                     json_pack("{sI}", "run_ms", (json_int_t)(clock_monotonic_ms() - began_ms)),
                     err);
}

static bool check_channel(struct error *err)
{
    int type = 0;

    getsockopt(CHANNEL_FD, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return type == SOCK_SEQPACKET ||
           error_set(err, ERR_USAGE, "only lull-agent and \"lull test\" start this program");
}

static bool command_serve(const struct arguments *arguments, struct error *err)
{
    static struct service service;
    struct backend_options options = {arguments->operands[0],
                                      .accepts_weak_confinement =
                                          flag_given(arguments, "accept-weak-confinement")};
    int64_t threads = 1;

    if (!check_channel(err) ||
        !flag_number(arguments, "threads", 1, CPU_MAX_THREADS, &threads, err) ||
        !flag_number(arguments, "memory", 0, INT64_MAX / 2, &options.memory_bytes, err))
        return false;
    options.cpu_threads = (int)threads;
    service.space.backend =
        text_equal(options.device_id, CPU_DEVICE_ID) ? &cpu_backend : &cuda_backend;
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    if (sandbox_enter(err) && service.space.backend->open(&options, err) &&
        send_json(PACKET_CONFINED, json_pack("{ss}", "version", LULL_VERSION), err) &&
        load_bundle(&service, err))
        while (run_unit(&service, err))
            continue;
    /* Exit handlers, the driver's and a bundle's alike, have nothing to add. */
    _exit(send_failure(err, false));
}

static bool command_list(const struct arguments *arguments, struct error *err)
{
    struct device gpus[HOST_MAX_DEVICES];
    int count;

    (void)arguments;
    if (!check_channel(err))
        return false;
    if (!cuda_list_devices(gpus, &count, err))
        return send_failure(err, false);
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, device_to_json(&gpus[i]));
    return send_json(PACKET_DEVICES, json_pack("{ss so}", "version", LULL_VERSION, "devices", list),
                     err);
}

int main(int argc, char **argv)
{
    static const struct flag serve_flags[] = {
        {"threads", "N", "CPU threads to use", false},
        {"memory", "BYTES", "the most that a unit's buffers may take", false},
        {"accept-weak-confinement", NULL, "use a GPU even without Landlock", false},
        {0},
    };
    static const struct command commands[] = {
        {"serve", "DEVICE", 1, 1, "Run one bundle's units on a device", serve_flags, command_serve},
        {"list", "", 0, 0, "Describe the GPUs", NULL, command_list},
    };
    static const struct program program = {
        "lull-runner",
        "Runs bundles for lull-agent and \"lull test\". People have no need to start it.", NULL,
        commands, COUNT_OF(commands)};

    return command_main(&program, argc, argv);
}
