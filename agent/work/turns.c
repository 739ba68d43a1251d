#include "agent/work/turns.h"

#define STRETCH_IN_WORK_AHEADS 3

void turns_charge(struct project *project, const struct station *station, int64_t duration_ms)
{
    const struct agent *agent = project->agent;
    const int place = station_place(station);
    const struct project *waiting[AGENT_MAX_PROJECTS];
    int count = 0;

    project->turns[place] += (double)duration_ms / project->membership.share;
    if (agent->project_count == 1)
        return;
    for (const struct task *task = agent->tasks; task; task = task->next) {
        int at = 0;

        while (at < count && waiting[at] != task->project)
            at++;
        if (at == count && task->station == station && task->stage <= STAGE_READY)
            waiting[count++] = task->project;
    }
    /* A project that has no work for the device saves up no claim on it. */
    for (int i = 0; i < agent->project_count; i++) {
        struct project *other = agent->projects[i];
        bool is_wanting = project_may_use(other, station) && !other->is_dry[place] &&
                          other->backoff.failures == 0;

        for (int at = 0; at < count; at++)
            is_wanting |= waiting[at] == other;
        if (!is_wanting)
            other->turns[place] = GREATER(other->turns[place], project->turns[place]);
    }
}

static double turn_of(const struct project *project, const struct station *station,
                      const struct project *running)
{
    const double stretch_ms =
        1000.0 * STRETCH_IN_WORK_AHEADS * (double)project->agent->settings.work_ahead_seconds;

    return project->turns[station_place(station)] -
           (project == running ? stretch_ms / project->membership.share : 0);
}

bool turns_prefer(const struct project *a, const struct project *b, const struct station *station,
                  const struct project *running)
{
    return turn_of(a, station, running) < turn_of(b, station, running);
}
