#include "agent/runner/service.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/os/wake.h"
#include "agent/runner/lane.h"
#include "agent/runner/sandbox.h"
#include "common/clock.h"
#include "common/file.h"

static struct {
    struct crew crew;
    struct wake wake;
    struct packet bundle, packet;
    int64_t pulsed_ms, sampled_ms;
} service;

/* Lanes see the flag after their next slice, whatever this thread is doing. */
static void on_stop_signal(int signal)
{
    const int kept_errno = errno;

    if (!service.crew.is_loaded)
        raise(SIGKILL);
    (void)signal;
    service.crew.is_leaving = true;
    wake_up(&service.wake);
    errno = kept_errno;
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

static bool wrong_packet(struct error *err)
{
    return error_set(err, ERR_SYSTEM, "the runner was sent the wrong packet");
}

static bool take_bundle(struct crew *crew, struct error *err)
{
    struct manifest *manifest;

    crew->bundle = &service.bundle;
    if (!channel_receive(CHANNEL_FD, true, crew->bundle, err) ||
        !(crew->bundle->kind == PACKET_LOAD || wrong_packet(err)) ||
        !read_manifest(crew->bundle->fds[0], &manifest, err))
        return false;
    file_close(&crew->bundle->fds[0]);
    crew->pool.manifest = manifest;
    pthread_mutex_lock(&crew->lock);
    const bool ok = lane_start(crew, err);
    pthread_mutex_unlock(&crew->lock);
    return ok;
}

static bool take_job(struct crew *crew, struct packet *packet, struct error *err)
{
    struct job *job = memory_new(1, sizeof *job);

    if (!job_read(crew->pool.manifest, packet, job, err)) {
        free(job);
        return false;
    }
    crew_add(crew, job);
    return true;
}

static bool take_pace(struct crew *crew, const json_t *json, struct error *err)
{
    pthread_mutex_lock(&crew->lock);
    const bool ok = json_get_int(json, "percent", 1, 100, &crew->rest.percent, err);
    pthread_mutex_unlock(&crew->lock);
    return ok;
}

static bool take_packet(struct crew *crew, struct error *err)
{
    struct packet *packet = &service.packet;

    packet_clear(packet);
    if (!channel_receive(CHANNEL_FD, true, packet, err))
        return false;
    if (packet->kind == PACKET_PACE)
        return take_pace(crew, packet->json, err);
    return packet->kind == PACKET_RUN ? take_job(crew, packet, err) : wrong_packet(err);
}

static bool add_lanes(struct crew *crew, struct error *err)
{
    bool ok = true;

    pthread_mutex_lock(&crew->lock);
    while (ok && crew->is_loaded &&
           crew->lane_count < LESSER(crew->width.lanes, crew->busy_count + crew->waiting_count))
        ok = lane_start(crew, err);
    pthread_mutex_unlock(&crew->lock);
    return ok;
}

static json_t *describe_lane(struct lane_view *view)
{
    const json_int_t quiet_ms = (clock_monotonic_ns() - view->moved_ns) / 1000000;
    const json_int_t launch_ms = GREATER(view->longest_launch_ms, view->is_launching * quiet_ms);

    view->longest_launch_ms = 0;
    return json_pack("{sI sf sI sI}", "job", (json_int_t)view->job, "fraction", view->fraction,
                     "launch_ms", launch_ms, "quiet_ms", quiet_ms);
}

static bool pulse(struct crew *crew, int64_t now_ms, struct error *err)
{
    json_t *jobs = json_array();

    service.pulsed_ms = now_ms;
    pthread_mutex_lock(&crew->lock);
    if (!crew->is_loaded || width_step(&crew->width, &crew->sample, crew->backend->capacity(),
                                       now_ms - service.sampled_ms, now_ms)) {
        crew->sample = (struct width_sample){0};
        service.sampled_ms = now_ms;
        pthread_cond_broadcast(&crew->has_work);
    }
    for (struct lane_view *view = crew->views; view < crew->views + crew->lane_count; view++)
        if (view->is_busy)
            json_array_append_new(jobs, describe_lane(view));
    json_t *json =
        json_pack("{so si si}", "jobs", jobs, "width", crew->width.lanes, "room", crew->width.room);
    pthread_mutex_unlock(&crew->lock);
    return crew_send(PACKET_PULSE, json, err);
}

static bool serve(struct crew *crew, struct error *err)
{
    service.pulsed_ms = service.sampled_ms = clock_monotonic_ms();
    while (!crew->is_leaving) {
        struct pollfd fds[] = {{CHANNEL_FD, POLLIN, 0}, {service.wake.fd, POLLIN, 0}};

        poll(fds, COUNT_OF(fds), clock_timeout_ms(service.pulsed_ms + RUNNER_PULSE_MS));
        const int64_t now_ms = clock_monotonic_ms();
        if ((fds[0].revents && !take_packet(crew, err)) ||
            (now_ms >= service.pulsed_ms + RUNNER_PULSE_MS && !pulse(crew, now_ms, err)) ||
            !add_lanes(crew, err))
            return false;
    }
    return true;
}

static void await_none(struct crew *crew, const int *count)
{
    pthread_mutex_lock(&crew->lock);
    pthread_cond_broadcast(&crew->stops_resting);
    while (*count > 0) {
        pthread_mutex_unlock(&crew->lock);
        clock_sleep_ms(1);
        pthread_mutex_lock(&crew->lock);
    }
    pthread_mutex_unlock(&crew->lock);
}

static bool leave(struct crew *crew, struct error *err)
{
    await_none(crew, &crew->rest.working_count);
    if (!crew_send(PACKET_HALTED, json_object(), err))
        return false;
    await_none(crew, &crew->busy_count);
    return crew_send(PACKET_LEFT, json_object(), err);
}

void service_run(const struct backend_options *options, int width)
{
    const struct sigaction action = {.sa_handler = on_stop_signal, .sa_flags = SA_RESTART};
    const bool is_cpu = text_equal(options->device_id, CPU_DEVICE_ID);
    struct crew *crew = &service.crew;
    struct error err;

    crew_open(crew, is_cpu ? &cpu_backend : &cuda_backend, options, width);
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    sigaction(SIGTERM, &action, NULL);
    if (sandbox_enter(&err) && wake_open(&service.wake, &err) &&
        crew->backend->open(options, &err) &&
        crew_send(PACKET_CONFINED, json_pack("{ss}", "version", LULL_VERSION), &err) &&
        take_bundle(crew, &err) && serve(crew, &err) && leave(crew, &err))
        _exit(0);
    crew_give_up(&err);
}
