#include "tests/sim/run.h"

#include <math.h>
#include <stdlib.h>

#include "db/query.h"
#include "tests/sim/host.h"

#define TEND_EVERY_MS 5000
#define HOST_MS_A_TASK 38000 /* on average, with the time that hosts are off */
#define LONGEST_MS (INT64_C(90) * 86400000)

/* Restores a binary heap, whose first is due first, once the one at `place` has become later. */
static void sink(struct host **queue, int count, int place)
{
    struct host *host = queue[place];

    for (int child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && queue[child + 1]->next_ms < queue[child]->next_ms;
        if (queue[child]->next_ms >= host->next_ms)
            break;
        queue[place] = queue[child];
    }
    queue[place] = host;
}

static enum character character_of(const struct scenario *scenario, int place, int count)
{
    const double flaky = round(scenario->flaky_share * count),
                 gang = ceil(scenario->gang_share * count - 1e-9);

    return place < flaky ? FLAKY : place < flaky + gang ? IN_GANG : HONEST;
}

static int64_t run_to_end(struct world *world, struct host **queue, int count)
{
    struct project *project = &world->project;
    int64_t tend_ms = 0;

    for (;;) {
        const int64_t now_ms = LESSER(queue[0]->next_ms, tend_ms);

        project_set_time(project, now_ms);
        if (now_ms == tend_ms) {
            if (!project_tend(project) || now_ms > LONGEST_MS)
                return now_ms;
            tend_ms += TEND_EVERY_MS;
            continue;
        }
        host_step(queue[0], world);
        sink(queue, count, 0);
        if (project->has_job)
            tend_ms = now_ms;
    }
}

static int64_t count_framed(struct db *db, const struct host *hosts, int count)
{
    int64_t framed_count = 0, caught_count;
    struct error err;

    for (int i = 0; i < count; i++) {
        if (!query_int(db, "SELECT caught_count FROM device WHERE host_id = ?",
                       WITH(INT(hosts[i].id)), &caught_count, &err))
            abort();
        framed_count += hosts[i].character == HONEST && caught_count;
    }
    return framed_count;
}

struct findings run_scenario(const struct scenario *scenario, struct size size)
{
    struct world world = {.chance = {chance_mix(size.seed)},
                          .life_ms = size.units * (2 - scenario->is_adaptive) * HOST_MS_A_TASK /
                                     size.hosts,
                          .secrets = memory_new((size_t)size.units, sizeof(struct secret))};
    struct host *hosts = memory_new((size_t)size.hosts, sizeof *hosts);
    struct host **queue = memory_new((size_t)size.hosts, sizeof(struct host *));
    struct project *project = &world.project;

    project_open(project, scenario, size);
    for (int i = 0; i < size.hosts; i++)
        host_start(queue[i] = &hosts[i], &world, character_of(scenario, i, size.hosts));
    for (int i = size.hosts - 1; i >= 0; i--)
        sink(queue, size.hosts, i);
    const int64_t duration_ms = run_to_end(&world, queue, size.hosts);
    const struct findings findings = {project_reckon(project),
                                      world.lie_count,
                                      project->withdrawn_count,
                                      project->caught_count,
                                      project->hold_count,
                                      count_framed(project->schedule.db, hosts, size.hosts),
                                      duration_ms};

    project_close(project);
    free(world.secrets);
    free(queue);
    free(hosts);
    return findings;
}
