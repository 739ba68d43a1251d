#include "agent/runner/prober.h"

#include <signal.h>
#include <stdlib.h>

#include "agent/runner/cpu_pool.h"
#include "agent/runner/crew.h"
#include "common/clock.h"

#define CHUNK_BYTES ((size_t)(4 * MIB))
/* Huge as an integer and as a real. A NaN would be lost in a maximum. */
#define POISON_BYTE 0x7f
/* A module with very large variables gets no second lane. */
#define COMPANY_PATIENCE_MS 10000

static const struct app *app_of(const struct prober *prober)
{
    return &prober->run->space->manifest->app;
}

static struct extent extent_of(const struct prober *prober, int buffer)
{
    return (struct extent){prober->run->space->addresses[buffer],
                           (size_t)unit_buffer_bytes(app_of(prober), &prober->job->unit, buffer)};
}

static bool is_watched(const struct prober *prober, int buffer)
{
    const enum role role = app_of(prober)->buffers[buffer].role;

    return prober->job->probe.watches_inputs && (role == ROLE_INPUT || role == ROLE_TABLE);
}

static bool hash_buffer(const struct prober *prober, int buffer, struct hash *hash,
                        struct error *err)
{
    const struct workspace *space = prober->run->space;
    const struct extent extent = extent_of(prober, buffer);
    char *chunk = memory_new(LESSER(extent.size_bytes, CHUNK_BYTES), 1);
    struct hasher hasher;
    bool ok = true;

    hasher_start(&hasher);
    for (size_t done = 0; ok && done < extent.size_bytes; done += CHUNK_BYTES) {
        const size_t size = LESSER(extent.size_bytes - done, CHUNK_BYTES);

        ok = space->backend->download(space->stream, chunk, extent.address + done, size, err);
        hasher_add(&hasher, chunk, size);
    }
    *hash = hasher_finish(&hasher);
    free(chunk);
    return ok;
}

static bool poison(struct prober *prober, uint64_t buffers, struct error *err)
{
    struct workspace *space = prober->run->space;

    prober->report.poisoned |= buffers;
    for (int i = 0; buffers; i++, buffers >>= 1) {
        const struct extent extent = extent_of(prober, i);

        if (buffers & 1 && extent.size_bytes &&
            !operation_checked(space,
                               space->backend->set_bytes(space->stream, extent.address, POISON_BYTE,
                                                         extent.size_bytes, err)))
            return false;
    }
    return true;
}

/* Leaves just as it does when the machine's owner returns. */
static void stop(struct prober *prober, int step)
{
    prober->report.stop = step;
    prober->run->turn = TURN_PAUSE;
    raise(SIGTERM);
}

/* At the end of a pass, `step` is the loop. */
static bool after_step(void *context, int step, struct error *err)
{
    struct prober *prober = context;
    const struct probe_orders *orders = &prober->job->probe;
    const struct place *place = &prober->run->place;
    const struct frame *frame = place->depth ? &place->frames[place->depth - 1] : NULL;
    const enum step_kind kind = app_of(prober)->steps[step].kind;
    const uint64_t dead = place_dead_buffers(place, app_of(prober));

    prober->report.has_cut |=
        kind == STEP_SPLIT && frame && frame->step == step && frame->at > frame->start;
    /* A runner that has launched nothing saves nothing. */
    prober->has_launched |= kind == STEP_KERNEL;
    if (orders->stops && !orders->stops_made[step] && (kind == STEP_KERNEL || dead) &&
        prober->has_launched && !execution_is_over(prober->run))
        stop(prober, step);
    return poison(prober, dead & orders->poisoned, err);
}

/* A short unit would otherwise be over before the second lane had loaded its module. */
static void await_company(void)
{
    static atomic_int ready_count;
    const int64_t until_ms = clock_monotonic_ms() + COMPANY_PATIENCE_MS;

    for (ready_count++; ready_count < 2 && clock_monotonic_ms() < until_ms;)
        clock_sleep_ms(1);
}

bool prober_begin(struct prober *prober, const struct job *job, struct execution *run,
                  struct error *err)
{
    *prober = (struct prober){job, .run = run};
    if (!job->is_probed)
        return true;
    prober->report.has_resumed = run->place.next != app_of(prober)->setup_count;
    run->after_step = after_step;
    run->watcher = prober;
    run->pace.is_ragged = job->probe.is_ragged;
    run->pace.times_each = job->probe.times_each;
    for (int i = 0; i < APP_MAX_STEPS; i++)
        run->pace.steps[i].forced_length = (uint64_t)job->probe.lengths[i];
    if (!run->space->backend->capacity())
        cpu_pool_set_backwards(job->probe.is_backwards);
    for (int i = 0; i < app_of(prober)->buffer_count; i++) {
        if (!is_watched(prober, i))
            continue;
        run->space->backend->protect(extent_of(prober, i), false);
        if (!hash_buffer(prober, i, &prober->contents[i], err))
            return false;
    }
    if (job->probe.awaits_company)
        await_company();
    return true;
}

bool prober_end(struct prober *prober, struct error *err)
{
    struct probe_report *report = &prober->report;
    struct hash content;

    if (!prober->job->is_probed)
        return true;
    for (int i = 0; i < app_of(prober)->buffer_count; i++) {
        if (!is_watched(prober, i))
            continue;
        if (!hash_buffer(prober, i, &content, err))
            return false;
        report->written |= (uint64_t)!hash_equal(&content, &prober->contents[i]) << i;
    }
    for (int i = 0; i < APP_MAX_STEPS; i++) {
        const struct step_pace *pace = &prober->run->pace.steps[i];

        report->lengths[i] = (int64_t)LESSER(pace->length, (uint64_t)INT64_MAX);
        report->longest_us[i] = (int64_t)(pace->longest_ns / 1e3);
    }
    return crew_send(PACKET_PULSE,
                     json_pack("{s[] si si so}", "jobs", "width", 1, "room", 0, PROBE_KEY,
                               probe_report_to_json(report)),
                     err);
}
