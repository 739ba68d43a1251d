#include "agent/runner/lane.h"

#include <stdlib.h>

#include "agent/runner/buffers.h"
#include "agent/runner/prober.h"
#include "agent/runner/saver.h"
#include "common/clock.h"

#define DOWNLOAD_BYTES ((size_t)(4 * MIB))
/* How long a checkpoint waits for a place where it would be smaller. */
#define LEAN_PATIENCE_MS 300
/* For the instances of a module, in all lanes together. */
#define MOST_VARIABLE_BYTES ((size_t)(256 * MIB))

struct lane {
    struct crew *crew;
    struct lane_view *view;
    struct workspace space;
    struct buffers buffers;
    struct variables variables;
    struct tables tables;
    struct execution run;
    struct saver saver;
    struct prober prober;
};

static enum turn on_slice(void *context, const struct slice *slice)
{
    struct lane *lane = context;
    const int64_t now_ms = clock_monotonic_ms();

    if (crew_note_slice(lane->crew, lane->view, slice->launches, slice->threads,
                        place_fraction(&lane->run.place)) ||
        now_ms - LEAN_PATIENCE_MS >= lane->saver.due_ms)
        return TURN_PAUSE;
    return now_ms >= lane->saver.due_ms ? TURN_PAUSE_WHEN_LEAN : TURN_GO_ON;
}

/* Returns with the plan unfinished if the runner is leaving. */
static bool run_plan(struct lane *lane, struct error *err)
{
    while (!execution_is_over(&lane->run) && crew_begin_launching(lane->crew, lane->view)) {
        const bool ok = execution_advance(&lane->run, err);

        crew_end_launching(lane->crew, lane->view);
        if (!ok)
            return false;
        if (clock_monotonic_ms() >= lane->saver.due_ms && !execution_is_over(&lane->run) &&
            !lane->crew->is_leaving &&
            !operation_checked(&lane->space, saver_save_in_passing(&lane->saver, err)))
            return false;
    }
    return true;
}

static bool attach(struct lane *lane, struct error *err)
{
    return lane->space.backend->open_stream(&lane->space.stream, err) &&
           variables_open(&lane->variables, lane->space.backend, lane->space.stream, err);
}

static bool run_setup(struct lane *lane, struct error *err)
{
    const struct pool *pool = &lane->crew->pool;
    const struct app *app = &pool->manifest->app;
    struct workspace *space = &lane->space;
    struct unit sizes;

    if (!unit_for_setup(app, &sizes, err) ||
        !tables_make(&lane->tables, pool, space->stream, &sizes, lane->crew->bundle->fds + 2, err))
        return false;
    tables_give_addresses(&lane->tables, space->addresses);
    execution_begin(&lane->run, space, &sizes, 0, app->setup_count, on_slice, lane);
    unsigned char *change = memory_new(lane->variables.size_bytes, 1);
    const bool ok = run_plan(lane, err) && variables_read_change(&lane->variables, change, err) &&
                    tables_seal(&lane->tables, pool, space->stream, space->addresses, change,
                                lane->variables.size_bytes, err);
    variables_rebase(&lane->variables, change);
    free(change);
    return ok;
}

static bool load_bundle(struct lane *lane, struct error *err)
{
    struct crew *crew = lane->crew;

    if (!crew->backend->load(lane->space.manifest, crew->bundle->fds[1], err) ||
        !attach(lane, err) || !run_setup(lane, err))
        return false;
    const size_t size_bytes = lane->variables.size_bytes;
    pthread_mutex_lock(&crew->lock);
    const size_t fitting = GREATER(MOST_VARIABLE_BYTES / GREATER(size_bytes, 1), 1);
    crew->width.most = (int)LESSER((size_t)crew->width.most, fitting);
    crew->width.lanes = LESSER(crew->width.lanes, crew->width.most);
    crew->sample = (struct width_sample){0};
    crew->tables = lane->tables;
    pthread_mutex_unlock(&crew->lock);
    crew->is_loaded = true;
    crew_finish(crew, lane->view, NULL);
    return crew_send(PACKET_LOADED, json_pack("{sI}", "variable_bytes", (json_int_t)size_bytes),
                     err);
}

/* A setup may leave the addresses of its own instance's variables anywhere, so where there are
 * both, each lane runs it for itself. */
static bool join_crew(struct lane *lane, struct error *err)
{
    if (!attach(lane, err))
        return false;
    if (lane->variables.count && lane->space.manifest->app.setup_count)
        return run_setup(lane, err);
    lane->tables = lane->crew->tables;
    return true;
}

static bool send_buffer(const struct workspace *space, int buffer, size_t size, struct error *err)
{
    char *chunk = memory_new(LESSER(size, DOWNLOAD_BYTES), 1);
    bool ok = true;

    for (size_t done = 0; ok && done < size; done += DOWNLOAD_BYTES) {
        const size_t got = LESSER(size - done, DOWNLOAD_BYTES);

        ok = space->backend->download(space->stream, chunk, space->addresses[buffer] + done, got,
                                      err);
        for (size_t sent = 0; ok && sent < got; sent += PACKET_MAX_BYTES)
            ok = channel_send_data(CHANNEL_FD, chunk + sent,
                                   LESSER(got - sent, (size_t)PACKET_MAX_BYTES), err);
    }
    free(chunk);
    return ok;
}

static bool send_output(const struct workspace *space, int index, struct error *err)
{
    const struct buffer *buffer = &space->manifest->app.buffers[index];
    int64_t count;

    if (!expr_count(&space->values, index, &count, err))
        return false;
    const int64_t size_bytes = count * (int64_t)buffer->element.size_bytes;
    return (!buffer->is_bounded ||
            channel_send_data(CHANNEL_FD, &size_bytes, sizeof size_bytes, err)) &&
           send_buffer(space, index, (size_t)size_bytes, err);
}

static bool send_outputs(struct lane *lane, const struct job *job, struct error *err)
{
    const struct app *app = &lane->space.manifest->app;
    const json_int_t run_ms = saver_run_ms(&lane->saver);

    pthread_mutex_lock(&lane->crew->sending);
    bool ok = crew_send(PACKET_OUTPUTS, json_pack("{sI}", "job", (json_int_t)job->id), err);
    for (int i = 0; ok && i < app->output_count; i++)
        ok = send_output(&lane->space, app->outputs[i], err);
    /* After a failure no other lane may follow, and the process is about to end. */
    if (!ok || !crew_send(PACKET_DONE, json_pack("{sI}", "run_ms", run_ms), err))
        return false;
    pthread_mutex_unlock(&lane->crew->sending);
    return true;
}

static bool prepare(struct lane *lane, const struct job *job, struct error *err)
{
    const struct app *app = &lane->space.manifest->app;

    execution_begin(&lane->run, &lane->space, &job->unit, app->setup_count, app->step_count,
                    on_slice, lane);
    if (!buffers_prepare(&lane->buffers, lane->space.stream, &job->unit, job->fds,
                         lane->space.addresses, err))
        return false;
    tables_give_addresses(&lane->tables, lane->space.addresses);
    return variables_write(&lane->variables, NULL, err);
}

static bool resume(struct lane *lane, const struct job *job, struct error *err)
{
    const struct backend_options *options = &lane->crew->options;
    const struct image_subject subject = {&lane->run,
                                          &job->unit,
                                          &lane->variables,
                                          job->store,
                                          lane->tables.fingerprint,
                                          lane->crew->most_slept_ms};
    enum image_fate fate = IMAGE_NONE;
    int64_t run_ms = 0;

    if (!prepare(lane, job, err) ||
        (job->store.half_bytes && !image_restore(&subject, &fate, &run_ms, err)))
        return false;
    if (fate == IMAGE_UNFIT) {
        pool_give_back(&lane->crew->pool, &job->unit);
        if (!prepare(lane, job, err))
            return false;
    }
    pthread_mutex_lock(&lane->crew->lock);
    lane->view->fraction = place_fraction(&lane->run.place);
    pthread_mutex_unlock(&lane->crew->lock);
    saver_begin(&lane->saver, &subject, run_ms,
                runner_lane_bytes(options->memory_bytes, options->lanes) - job->unit.memory_bytes);
    return true;
}

/* Fails only if the runner cannot go on. */
static bool run_job(struct lane *lane, const struct job *job, struct error *err)
{
    if (!resume(lane, job, err) || !prober_begin(&lane->prober, job, &lane->run, err))
        return false;
    const bool ran = run_plan(lane, err);
    if (lane->space.backend_failed || (ran && !prober_end(&lane->prober, err)))
        return false;
    /* The spare goes with the process, which is quicker than to free it. */
    if (ran && !execution_is_over(&lane->run))
        return lane->run.slices_ended == 0 || saver_save_now(&lane->saver, err);
    saver_end(&lane->saver);
    pool_give_back(&lane->crew->pool, &job->unit);
    return ran ? send_outputs(lane, job, err)
               : crew_send(PACKET_FAILED,
                           json_pack("{sI so}", "job", (json_int_t)job->id, "message",
                                     json_printable(err->message)),
                           err);
}

static void *work(void *context)
{
    struct lane *lane = context;
    struct crew *crew = lane->crew;
    struct error err;

    if (!(lane->view == crew->views ? load_bundle : join_crew)(lane, &err))
        crew_give_up(&err);
    for (;;) {
        struct job *job = crew_take(crew, lane->view);

        if (!run_job(lane, job, &err))
            crew_give_up(&err);
        crew_finish(crew, lane->view, job);
    }
}

bool lane_start(struct crew *crew, struct error *err)
{
    struct lane *lane = memory_new(1, sizeof *lane);
    pthread_t thread;

    lane->crew = crew;
    lane->view = &crew->views[crew->lane_count++];
    lane->space = (struct workspace){crew->backend, .manifest = crew->pool.manifest};
    lane->buffers.pool = &crew->pool;
    lane->saver.due_ms = INT64_MAX;
    if (lane->view == crew->views) {
        *lane->view = (struct lane_view){true, .moved_ns = clock_monotonic_ns()};
        crew->busy_count++;
    }
    return crew->backend->start_thread(work, lane, &thread, err);
}
