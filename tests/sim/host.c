#include "tests/sim/host.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/outputs.h"

#define HOUR_MS 3600000.0
#define TASK_MS 30000.0 /* on the median host */
/* Of the logarithm of speed: the quickest 2.5% are 15 times as quick as the slowest. */
#define SPEED_SPREAD 0.7
#define MEAN_ON_MS (6 * HOUR_MS)
#define MEAN_OFF_MS (3 * HOUR_MS)
#define LATE_SHARE 0.1      /* join at some time during the work */
#define RETIRING_SHARE 0.1  /* leave for good at some time during it */
#define VANISHING_SHARE 0.5 /* of stops, where the host says nothing and its tasks are lost */
#define QUEUE_MS 150000
#define LOW_QUEUE_MS 30000
#define POLL_MS 30000
#define FLAKY_ODDS 0.1

static const double model_shares[] = {0.35, 0.25, 0.15, 0.12, 0.08, 0.05};

static int64_t some_time(struct world *world, double share, int64_t otherwise)
{
    return chance_uniform(&world->chance) < share
               ? (int64_t)(chance_uniform(&world->chance) * (double)world->life_ms)
               : otherwise;
}

void host_start(struct host *host, struct world *world, enum character character)
{
    double draw = chance_uniform(&world->chance);
    size_t model = 0;

    *host = (struct host){
        project_join(&world->project), .character = character,
        .device = {"GPU-0", DEVICE_CUDA, .arch = 90, .driver = 13000, .memory_bytes = 8 * GIB}};
    while (model + 1 < COUNT_OF(model_shares) && (draw -= model_shares[model]) > 0)
        model++;
    snprintf(host->device.model, sizeof host->device.model, "model %zu", model);
    host->speed = exp(SPEED_SPREAD * chance_normal(&world->chance));
    host->next_ms =
        some_time(world, LATE_SHARE, (int64_t)(POLL_MS * chance_uniform(&world->chance)));
    host->retire_ms = some_time(world, RETIRING_SHARE, NEVER);
}

static bool gang_lies(const struct host *host, struct world *world, struct secret *secret)
{
    const struct scenario *scenario = world->project.scenario;

    if (scenario->plot == PLOT_TURN)
        return host->done_count >= scenario->honest_tasks;
    if (scenario->plot == PLOT_ONCE)
        return host->done_count == scenario->honest_tasks;
    secret->has_lie |= secret->held_count >= 2 && !secret->has_report;
    secret->has_report = true;
    return secret->has_lie;
}

static uint64_t answer(struct host *host, struct world *world, int64_t unit)
{
    uint64_t error = 0;

    if (host->character == FLAKY && chance_uniform(&world->chance) < FLAKY_ODDS)
        error = chance_next(&world->chance) | 2;
    else if (host->character == IN_GANG)
        error = gang_lies(host, world, &world->secrets[unit]);
    host->done_count++;
    world->lie_count += error != 0;
    return project_truth(unit) ^ error;
}

static void report_done(struct host *host, struct world *world, const struct held *held,
                        struct report *report)
{
    const struct manifest *manifest = world->project.manifest;
    const uint64_t value = answer(host, world, held->unit);
    const struct output output = {sizeof value, .bytes = (const unsigned char *)&value};
    static struct unit unit;

    unit.params[0] = value_integer(held->unit);
    report->outcome = OUTCOME_DONE;
    report->digest = unit_digest(&manifest->app, &manifest->id, &unit);
    report->run_ms = held->run_ms;
    report->outputs = json_pack("{so}", "r", output_to_json(&output));
}

static void drop(struct host *host, struct world *world, int place)
{
    world->secrets[host->held[place].unit].held_count -= host->character == IN_GANG;
    memmove(host->held + place, host->held + place + 1,
            (size_t)(--host->held_count - place) * sizeof *host->held);
}

static int64_t busy_until_ms(const struct host *host, int64_t now_ms)
{
    return host->held_count ? GREATER(host->held[host->held_count - 1].end_ms, now_ms) : now_ms;
}

static void take_reply(struct host *host, struct world *world, const struct sync_reply *reply)
{
    const int64_t now_ms = host->next_ms;

    for (int i = 0; i < reply->cancelled_count; i++)
        for (int place = host->held_count - 1; place >= 0; place--)
            if (host->held[place].task == reply->cancelled[i])
                drop(host, world, place);
    for (int i = 0; i < reply->lease_count; i++) {
        const int64_t run_ms =
            (int64_t)(TASK_MS * (0.8 + 0.4 * chance_uniform(&world->chance)) / host->speed);
        const struct held held = {reply->leases[i].task,
                                  project_unit_of(&world->project, &reply->leases[i]), run_ms,
                                  busy_until_ms(host, now_ms) + run_ms};

        host->held[host->held_count++] = held;
        world->secrets[held.unit].held_count += host->character == IN_GANG;
    }
    const int64_t due_ms =
        host->held_count ? GREATER(busy_until_ms(host, now_ms) - LOW_QUEUE_MS, host->held[0].end_ms)
        : reply->more    ? now_ms + 1
                         : now_ms + POLL_MS;
    host->next_ms = LESSER(LESSER(due_ms, now_ms + reply->renew_ms), host->off_ms);
}

/* A host that is stopping asks for nothing, and hands back what it has not finished. */
static void call(struct host *host, struct world *world, bool is_stopping)
{
    const int64_t now_ms = host->next_ms;
    struct report reports[HOST_MOST_HELD];
    int64_t held[HOST_MOST_HELD];
    struct device_request wish = {.device = host->device};
    struct sync_request request = {++host->sync_number, "", 2, &wish, 1, reports, .held = held};
    struct sync_reply reply;

    while (host->held_count && (is_stopping || host->held[0].end_ms <= now_ms)) {
        struct report *report = &reports[request.report_count++];

        *report = (struct report){host->held[0].task, .outcome = OUTCOME_RETURNED};
        if (host->held[0].end_ms <= now_ms)
            report_done(host, world, &host->held[0], report);
        drop(host, world, 0);
    }
    for (; request.held_count < host->held_count; request.held_count++)
        held[request.held_count] = host->held[request.held_count].task;
    wish.want_ms = is_stopping ? 0 : GREATER(QUEUE_MS - (busy_until_ms(host, now_ms) - now_ms), 0);
    wish.want_tasks = HOST_MOST_HELD - host->held_count;
    project_sync(&world->project, host->id, &request, &reply);
    take_reply(host, world, &reply);
    for (int i = 0; i < request.report_count; i++)
        json_decref(reports[i].outputs);
    sync_reply_free(&reply);
}

static void stop(struct host *host, struct world *world)
{
    const int64_t now_ms = host->next_ms;

    if (chance_uniform(&world->chance) >= VANISHING_SHARE)
        call(host, world, true);
    while (host->held_count)
        drop(host, world, 0);
    host->is_on = false;
    host->next_ms = now_ms >= host->retire_ms
                        ? NEVER
                        : now_ms + (int64_t)chance_exponential(&world->chance, MEAN_OFF_MS);
}

void host_step(struct host *host, struct world *world)
{
    if (!host->is_on) {
        const int64_t off_ms =
            host->next_ms + (int64_t)chance_exponential(&world->chance, MEAN_ON_MS);

        host->is_on = true;
        host->off_ms = GREATER(LESSER(off_ms, host->retire_ms), host->next_ms);
    }
    if (host->next_ms >= host->off_ms)
        stop(host, world);
    else
        call(host, world, false);
}
