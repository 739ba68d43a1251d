#include "agent/idle/glance.h"

#include <stdlib.h>
#include <string.h>

#include "agent/idle/terminals.h"
#include "common/clock.h"

/* The load needs two samples, and logind answers within this too. */
#define GLANCE_MS 1100

static void take_view(void *context, const struct logind_view *view)
{
    struct host_sample *sample = context;

    sample->logind = *view;
    sample->has_logind_view = true;
}

void glance_at_host(const char *folder, const struct agent_settings *settings,
                    struct finding findings[HOST_SOURCES])
{
    const struct machine_wish wish = {folder, settings, .is_watching = true};
    struct host_sample *sample = memory_new(1, sizeof *sample);
    struct logind *logind = logind_start(take_view, sample);
    struct terminals terminals = {0};

    machine_look(&sample->machine, &wish);
    clock_sleep_ms(GLANCE_MS);
    machine_look(&sample->machine, &wish);
    logind_stop(logind);
    sample->now_ms = clock_monotonic_ms();
    terminals_look(&terminals, machine_root(), sample->now_ms, clock_wall_ms());
    sample->terminals = (struct terminal_news){terminals.count, .input_ms = terminals.input_ms};
    memcpy(sample->terminals.name, terminals.name, sizeof terminals.name);
    memset(findings, 0, HOST_SOURCES * sizeof *findings);
    host_policy_judge(findings, settings, sample);
    terminals_free(&terminals);
    free(sample);
}
