#include "agent/runner/crew.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"

void crew_open(struct crew *crew, const struct backend *backend,
               const struct backend_options *options, int width)
{
    crew->backend = crew->pool.backend = backend;
    crew->options = *options;
    crew->width = (struct width){options->lanes, .lanes = LESSER(width, options->lanes)};
    crew->rest.percent = 100;
    crew->most_slept_ms =
        backend == &cpu_backend ? INT64_MAX : clock_slept_ms() + CLOCK_LEAST_SLEEP_MS;
    pthread_mutex_init(&crew->pool.lock, NULL);
    pthread_mutex_init(&crew->sending, NULL);
    pthread_mutex_init(&crew->lock, NULL);
    clock_init_condition(&crew->has_work);
    clock_init_condition(&crew->stops_resting);
}

bool crew_send(enum packet_kind kind, json_t *json, struct error *err)
{
    fflush(stdout);
    return channel_send(CHANNEL_FD, kind, json, NULL, 0, err);
}

void crew_give_up(const struct error *failure)
{
    struct error unused;

    crew_send(PACKET_BROKEN,
              json_pack("{so sb}", "message", json_printable(failure->message), "by_unit",
                        failure->code == ERR_UNIT),
              &unused);
    /* Exit handlers, the driver's and a bundle's alike, have nothing to add. */
    _exit(1);
}

void crew_add(struct crew *crew, struct job *job)
{
    pthread_mutex_lock(&crew->lock);
    *(crew->first ? &crew->last->next : &crew->first) = job;
    crew->last = job;
    crew->waiting_count++;
    if (crew->busy_count < crew->width.lanes)
        pthread_cond_signal(&crew->has_work);
    pthread_mutex_unlock(&crew->lock);
}

struct job *crew_take(struct crew *crew, struct lane_view *view)
{
    pthread_mutex_lock(&crew->lock);
    while (!crew->first || crew->busy_count >= crew->width.lanes || crew->is_leaving)
        pthread_cond_wait(&crew->has_work, &crew->lock);
    struct job *job = crew->first;
    crew->first = job->next;
    crew->waiting_count--;
    crew->busy_count++;
    *view = (struct lane_view){true, .job = job->id, .moved_ns = clock_monotonic_ns()};
    pthread_mutex_unlock(&crew->lock);
    return job;
}

void crew_finish(struct crew *crew, struct lane_view *view, struct job *job)
{
    for (int i = 0; job && i < APP_MAX_BUFFERS; i++)
        file_close(&job->fds[i]);
    if (job && job->store.half_bytes)
        close(job->store.fd);
    free(job);
    pthread_mutex_lock(&crew->lock);
    view->is_busy = false;
    crew->busy_count--;
    pthread_mutex_unlock(&crew->lock);
}

bool crew_begin_launching(struct crew *crew, struct lane_view *view)
{
    pthread_mutex_lock(&crew->lock);
    while (!crew->is_leaving &&
           !(view->is_launching = rest_admit(&crew->rest, clock_monotonic_ns()))) {
        clock_wait_until(&crew->stops_resting, &crew->lock,
                         rest_ends_ms(&crew->rest, clock_monotonic_ns()));
        view->moved_ns = clock_monotonic_ns();
    }
    view->moved_ns = clock_monotonic_ns();
    pthread_mutex_unlock(&crew->lock);
    return view->is_launching;
}

void crew_end_launching(struct crew *crew, struct lane_view *view)
{
    pthread_mutex_lock(&crew->lock);
    view->is_launching = false;
    view->moved_ns = clock_monotonic_ns();
    rest_release(&crew->rest, view->moved_ns);
    pthread_mutex_unlock(&crew->lock);
}

bool crew_note_slice(struct crew *crew, struct lane_view *view, int launches, double threads,
                     double fraction)
{
    const int64_t now_ns = clock_monotonic_ns();

    pthread_mutex_lock(&crew->lock);
    const double took_ms = (double)(now_ns - view->moved_ns) / 1e6;
    view->longest_launch_ms = GREATER(view->longest_launch_ms, (int64_t)took_ms);
    view->moved_ns = now_ns;
    view->fraction = fraction;
    crew->sample.slices++;
    crew->sample.launches += launches;
    crew->sample.threads += threads;
    /* Time at rest counts as occupied: the lane did not lack a unit. */
    crew->sample.lane_ms += took_ms * 100 / crew->rest.percent;
    const bool pauses = crew->is_leaving || rest_is_due(&crew->rest, now_ns);
    pthread_mutex_unlock(&crew->lock);
    return pauses;
}
