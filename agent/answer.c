#include "agent/answer.h"

#include "agent/orders.h"
#include "agent/service.h"
#include "agent/work/describe.h"
#include "agent/work/threads.h"
#include "agent/work/warden.h"
#include "common/clock.h"
#include "common/log.h"

struct call {
    struct agent *agent;
    const json_t *request;
    const struct caller *caller;
    json_t *reply;
};

static struct project *find_project(const struct agent *agent, const char *id)
{
    for (int i = 0; i < agent->project_count; i++)
        if (text_equal(agent->projects[i]->membership.id, id) && !agent->projects[i]->is_leaving)
            return agent->projects[i];
    return NULL;
}

/* Returns false if the project is running with another link, which only a restart changes. */
static bool adopt(struct agent *agent, const struct membership *membership)
{
    struct project *project = find_project(agent, membership->id);

    if (!project && agent->project_count < AGENT_MAX_PROJECTS) {
        project = project_start(agent, membership);
        agent->projects[agent->project_count++] = project;
    }
    if (!project)
        return false;
    const struct link *old = &project->membership.link, *new = &membership->link;
    project->membership.allows_cpu = membership->allows_cpu;
    project->membership.allows_programs = membership->allows_programs;
    project->programs_checked_ms = 0;
    project->membership.share = membership->share;
    project->must_sync = true;
    const struct pins pins = trust_pins(&project->trust, old);
    return text_equal(old->token, new->token) &&
           (hash_equal(&old->pin, &new->pin) || pins_have(&pins, &new->pin)) &&
           new->serial <= GREATER(old->serial, trust_serial(&project->trust));
}

/* An agent with no project has let its readings grow old. */
static void look_afresh(struct agent *agent)
{
    wake_up(&agent->surveyor_wake);
    wake_up(&agent->warden_wake);
    wake_up(&agent->keeper_wake);
    if (agent->has_scouted)
        wake_up(&agent->scout_wake);
}

bool answer_adopt_projects(struct agent *agent, bool *needs_restart, struct error *err)
{
    struct membership joined[AGENT_MAX_PROJECTS];
    int count;

    *needs_restart = false;
    if (!memberships_read(agent->folder, joined, &count, err))
        return false;
    agent_lock(agent);
    for (int i = 0; i < count; i++)
        *needs_restart |= !adopt(agent, &joined[i]);
    for (int i = 0; i < agent->station_count; i++)
        wake_up(&agent->stations[i].wake);
    look_afresh(agent);
    agent_notify(agent);
    warden_review(agent);
    agent_unlock(agent);
    return true;
}

static bool on_status(struct call *call, struct error *err)
{
    (void)err;
    agent_lock(call->agent);
    if (call->agent->project_count == 0)
        look_afresh(call->agent);
    warden_review(call->agent);
    call->reply = describe_agent(call->agent);
    agent_unlock(call->agent);
    return true;
}

static bool on_activity(struct call *call, struct error *err)
{
    agent_lock(call->agent);
    const bool ok = desktops_hear(
        &call->agent->host.desktops, call->caller->uid, call->caller->pid,
        json_string_at(call->request, "desktop"), json_string_at(call->request, "source"),
        json_string_at(call->request, "state"), clock_monotonic_ms(), err);
    warden_review(call->agent);
    agent_unlock(call->agent);
    return ok;
}

static bool on_pause_or_resume(struct call *call, struct error *err)
{
    const char *device_id = json_string_at(call->request, "device");
    struct agent *agent = call->agent;

    agent_lock(agent);
    const struct pauses before = agent->pauses;
    const bool ok =
        (!device_id[0] || station_find(agent, device_id) ||
         error_set(err, ERR_INVALID, "there is no such device")) &&
        orders_change_pauses(&agent->pauses, call->request, call->caller->is_owner, err);
    const struct pauses pauses = agent->pauses;
    if (text_equal(json_string_at(call->request, "command"), "resume"))
        desktops_forget_silent(&agent->host.desktops, clock_monotonic_ms());
    warden_review(agent);
    agent_unlock(agent);
    /* A full disk must not keep the owner from pausing. */
    if (ok && !pauses_equal(&before, &pauses) && !pauses_write(agent->folder, &pauses, err))
        log_line("That holds only until the agent stops: %s", err->message);
    return ok;
}

static bool on_reload(struct call *call, struct error *err)
{
    bool needs_restart;

    if (!answer_adopt_projects(call->agent, &needs_restart, err))
        return false;
    const char *message = needs_restart ? "Next: restart the agent, so that it uses the new link."
                                        : "The running agent has taken that up.";
    if (service_has_folder(call->agent->folder))
        message = needs_restart ? "Next, so that the service uses the new link: " SERVICE_RESTART
                                : "The service has taken that up, and computes whenever the "
                                  "machine is idle. \"lull-agent status\" shows what it does.";
    call->reply = json_pack("{ss}", "message", message);
    return true;
}

static bool on_memberships(struct call *call, struct error *err)
{
    return orders_list_memberships(call->agent->folder, &call->reply, err);
}

/* The caller has spoken to the server itself, so that no pause waits here for a network. */
static bool on_join(struct call *call, struct error *err)
{
    return orders_join(call->agent->folder, call->request, err);
}

static bool on_set(struct call *call, struct error *err)
{
    return orders_set(call->agent->folder, call->request, err) &&
           (json_has(call->request, "project") ? on_reload(call, err)
                                               : surveyor_take_settings(call->agent, err));
}

static bool on_leave(struct call *call, struct error *err)
{
    struct agent *agent = call->agent;

    agent_lock(agent);
    struct project *project = find_project(agent, json_string_at(call->request, "project"));
    const bool ok = (project || error_set(err, ERR_INVALID, "that project has not been joined")) &&
                    membership_remove(agent->folder, &project->membership, err);
    if (ok)
        project->is_leaving = true;
    wake_up(&agent->keeper_wake);
    agent_unlock(agent);
    return ok;
}

bool answer_request(void *agent, const json_t *request, const struct caller *caller, json_t **reply,
                    struct error *err)
{
    static const struct answer {
        const char *command;
        bool is_for_anyone;
        bool (*give)(struct call *call, struct error *err);
    } answers[] = {
        {"status", true, on_status},
        {"activity", true, on_activity},
        {"pause", true, on_pause_or_resume},
        {"resume", false, on_pause_or_resume},
        {"set", false, on_set},
        {"leave", false, on_leave},
        {"reload", false, on_reload},
        {"memberships", false, on_memberships},
        {"join", false, on_join},
    };
    const char *command = json_string_at(request, "command");
    struct call call = {agent, request, caller, NULL};

    for (const struct answer *answer = answers; answer < answers + COUNT_OF(answers); answer++) {
        if (!text_equal(command, answer->command))
            continue;
        if (!answer->is_for_anyone && !caller->is_owner)
            return error_set(err, ERR_FORBIDDEN,
                             "only the agent's own user, root or the group lull may do that");
        if (!answer->give(&call, err))
            return false;
        *reply = call.reply ? call.reply : json_object();
        return true;
    }
    return error_set(err, ERR_INVALID, "the running agent does not know \"%.40s\"; restart it",
                     command);
}
