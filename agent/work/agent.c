#include "agent/work/agent.h"

#include <ctype.h>
#include <sodium.h>

#include "common/clock.h"
#include "common/log.h"

/* So that a refusal begins at about two seconds, not at a quarter of one. */
#define REFUSAL_HEAD_START 3

void agent_lock(struct agent *agent)
{
    pthread_mutex_lock(&agent->lock);
}

void agent_unlock(struct agent *agent)
{
    pthread_mutex_unlock(&agent->lock);
}

void agent_notify(struct agent *agent)
{
    pthread_cond_broadcast(&agent->changed);
}

void agent_wait(struct agent *agent, int64_t until_ms)
{
    clock_wait_until(&agent->changed, &agent->lock, until_ms);
}

void agent_doze(struct agent *agent, const struct wake *wake, int64_t until_ms)
{
    agent_unlock(agent);
    wake_await(wake, clock_timeout_ms(until_ms));
    agent_lock(agent);
}

struct backoff agent_back_off(struct backoff before, int64_t longest_ms)
{
    return backoff_after_failure(before, clock_monotonic_ms(), longest_ms, randombytes_random());
}

int agent_cpu_threads(const struct agent *agent)
{
    return agent->cpu_threads_flag < 0 ? (int)agent->settings.cpu_threads : agent->cpu_threads_flag;
}

void agent_tell_servers(struct agent *agent)
{
    for (int i = 0; i < agent->project_count; i++)
        agent->projects[i]->must_sync = true;
    agent_notify(agent);
}

bool project_may_use(const struct project *project, const struct station *station)
{
    return station->sample.device.kind != DEVICE_CPU || project->membership.allows_cpu;
}

bool project_takes_programs(const struct project *project)
{
    return project->membership.allows_programs && project->programs_checked_ms &&
           !project->programs_problem[0];
}

/* Network errors quote timings, so one cause gives other digits every time. */
static bool differ_in_words(const char *a, const char *b)
{
    for (;; a++, b++) {
        while (isdigit((unsigned char)*a))
            a++;
        while (isdigit((unsigned char)*b))
            b++;
        if (*a != *b || !*a)
            return *a != *b;
    }
}

void project_note_problem(struct project *project, const struct error *problem)
{
    char message[MESSAGE_BYTES];

    text_copy_printable(message, sizeof message, problem ? problem->message : "");
    if (project->is_stopping)
        return;
    if (differ_in_words(message, project->problem))
        log_line("%s: %s", project->membership.name, problem ? message : "in touch again.");
    text_copy_printable(project->problem, sizeof project->problem, message);
}

int station_place(const struct station *station)
{
    return (int)(station - station->agent->stations);
}

struct device station_offer(const struct station *station)
{
    struct device device = station->sample.device;

    if (!device.machine[0])
        device_name_machine(&device);
    return device;
}

bool station_is_always(const struct station *station)
{
    return station->agent->host.is_always && !station->must_be_alone;
}

bool station_awaits_watch(struct station *station, bool wants_device)
{
    if (wants_device != station->wants_device)
        wake_up(&station->lookout_wake);
    station->wants_device = wants_device;
    return wants_device && !station->sample.is_watched &&
           device_policy_needs_watch(&station->agent->settings, station_is_always(station),
                                     &station->sample.device);
}

struct word station_title(const struct station *station)
{
    const struct agent *agent = station->agent;
    int number = 0, gpu_count = 0;

    for (const struct station *other = agent->stations;
         other < agent->stations + agent->station_count; other++) {
        gpu_count += other->sample.device.kind == DEVICE_CUDA;
        number += other->sample.device.kind == DEVICE_CUDA && other < station;
    }
    return station->sample.device.kind == DEVICE_CUDA && gpu_count > 1
               ? word_printf("GPU %d (%s)", number, station->sample.device.model)
               : word_printf("%s", station->sample.device.model);
}

struct station *station_find(struct agent *agent, const char *device_id)
{
    for (int i = 0; i < agent->station_count; i++)
        if (text_equal(agent->stations[i].sample.device.id, device_id))
            return &agent->stations[i];
    return NULL;
}

bool station_note_problem(struct station *station, const char *problem)
{
    const bool is_new = !text_equal(station->problem, problem);

    text_copy_printable(station->problem, sizeof station->problem, problem);
    return is_new;
}

void station_ask_again(struct station *station)
{
    for (int i = 0; i < station->agent->project_count; i++)
        station->agent->projects[i]->is_dry[station_place(station)] = false;
    agent_notify(station->agent);
}

void station_refuse(struct station *station, const struct hash *bundle_id, int64_t longest_ms)
{
    struct refusal *refusal = station->refusals;

    for (struct refusal *other = station->refusals; other < station->refusals + SYNC_MAX_REFUSED;
         other++) {
        if (hash_equal(&other->bundle_id, bundle_id)) {
            refusal = other;
            break;
        }
        if (other->backoff.until_ms < refusal->backoff.until_ms)
            refusal = other;
    }
    if (!hash_equal(&refusal->bundle_id, bundle_id))
        *refusal = (struct refusal){*bundle_id, {REFUSAL_HEAD_START, 0}};
    /* The tasks that were already here fail the same way, and count as one failure. */
    if (refusal->backoff.until_ms <= clock_monotonic_ms())
        refusal->backoff = agent_back_off(refusal->backoff, longest_ms);
}

void station_forgive(struct station *station, const struct hash *bundle_id)
{
    for (struct refusal *refusal = station->refusals;
         refusal < station->refusals + SYNC_MAX_REFUSED; refusal++) {
        if (refusal->backoff.failures && hash_equal(&refusal->bundle_id, bundle_id)) {
            *refusal = (struct refusal){0};
            station_ask_again(station);
        }
    }
    station->problem[0] = '\0';
}
