/* Asks, of the unit at the head of each lane: could the hosts online give it the tasks it wants? */
#include "server/schedule/obstacle.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "db/summons.h"
#include "server/schedule/match.h"

#define MOST_DEVICES_AN_ACCOUNT 256

struct inquiry {
    const struct census *census;
    const struct manifest *manifest;
    const struct lane_row *lane;
    struct unit_row unit;
    struct live_tasks live; /* the unit's, and then one for each host found that could join them */
    int quorum, wanted;
    bool is_restricted; /* to some accounts */
    bool has_code, has_doubted, has_old_agent;
    int64_t most_memory_bytes; /* among the devices that have code */
};

static void ask_class(struct inquiry *inquiry, const struct device_class *class)
{
    struct live_tasks *live = &inquiry->live;

    inquiry->has_old_agent |= !(class->bundle_formats >> inquiry->manifest->format & 1);
    if (match_device(inquiry->manifest, 0, class->bundle_formats, &class->device) != MATCH_YES)
        return;
    inquiry->has_code = true;
    for (const struct member *member = class->members;
         member < class->members + class->member_count; member++) {
        inquiry->most_memory_bytes = GREATER(inquiry->most_memory_bytes, member->memory_bytes);
        if (member->memory_bytes < inquiry->lane->memory_bytes || inquiry->wanted <= 0 ||
            live->count == UNIT_MAX_LIVE_TASKS ||
            !quorum_admits(inquiry->census->independence, live, &member->origin))
            continue;
        if (member->is_doubted && inquiry->quorum == 1) {
            inquiry->has_doubted = true;
            continue;
        }
        live->tasks[live->count++].row = (struct task_row){.origin = member->origin};
        inquiry->wanted--;
    }
}

static const char *explain(const struct inquiry *inquiry, struct text *detail)
{
    static const char *const ordinals[] = {"a first", "a second", "a third", "a fourth", "a fifth"};
    const int quorum = inquiry->quorum;
    const size_t have = (size_t)inquiry->live.count;

    if (inquiry->census->device_count == 0) {
        text_add_string(detail, "no host is online");
        return "no_host";
    }
    if (inquiry->census->device_count ==
            inquiry->census->barred_count + inquiry->census->resting_count ||
        inquiry->has_doubted) {
        text_add_string(detail, "the devices that could run it are barred or on probation");
        return "no_trust";
    }
    if (!inquiry->has_code) {
        text_add_string(detail, "no host that is online offers ");
        manifest_describe_devices(inquiry->manifest, detail);
        if (inquiry->has_old_agent)
            text_add_string(detail, ", with a lull-agent that is new enough for this bundle");
        return "no_device";
    }
    if (inquiry->most_memory_bytes < inquiry->lane->memory_bytes) {
        text_printf(detail, "no host that is online has %s for a unit; the most on offer is %s",
                    word_bytes(inquiry->lane->memory_bytes).text,
                    word_bytes(inquiry->most_memory_bytes).text);
        return "no_memory";
    }
    text_printf(detail, "it needs %s account%s",
                have < COUNT_OF(ordinals) ? ordinals[have] : "another",
                inquiry->census->independence == INDEPENDENCE_NETWORK ? " on another network" : "");
    if (inquiry->live.count < quorum)
        text_printf(detail, " to make a quorum of %d", quorum);
    else
        text_printf(detail, " to settle unit %" PRId64, UNIT_NUMBER(inquiry->unit.id));
    return "no_quorum";
}

static void explain_absences(const struct inquiry *inquiry, struct text *detail)
{
    const struct census *census = inquiry->census;

    if (inquiry->is_restricted)
        text_add_string(detail, "; only the accounts that it names may run it");
    if (census->barred_count)
        text_printf(detail, "; the operator has barred %s",
                    word_count(census->barred_count, "device").text);
    if (census->resting_count)
        text_printf(detail, "; probation keeps %s from work for %s or more",
                    word_count(census->resting_count, "device").text,
                    word_duration(census->least_rest_ms).text);
}

/* A unit can do without duplicates; and one that has met an error may be settled by failing. */
static int least_wanted(const struct unit_row *unit, const struct live_tasks *live, int quorum)
{
    const int wanted = unit->wanted - quorum_overdue_count(live);
    int errors = 0, leased = 0;

    for (int i = 0; i < live->count; i++) {
        errors += live->tasks[i].row.state == TASK_ERRORED;
        leased += live->tasks[i].row.state == TASK_LEASED;
    }
    return errors ? LESSER(wanted, quorum - errors - leased) : wanted;
}

static bool check_lane(struct db *db, struct inquiry *inquiry, struct obstacle *obstacle,
                       struct error *err)
{
    struct live_tasks *live = &inquiry->live;
    struct text detail = {0};

    if (!db_unit_queued_after(db, inquiry->lane->id, POSITION_ASIDE, &inquiry->unit, err) ||
        !db_live_tasks(db, inquiry->unit.id, live, err))
        return false;
    inquiry->wanted = inquiry->unit.id ? least_wanted(&inquiry->unit, live, inquiry->quorum) : 0;
    for (int i = 0; i < live->count; i++)
        live->tasks[i].row.is_late = false;
    inquiry->has_code = inquiry->has_doubted = false;
    inquiry->most_memory_bytes = 0;
    for (int i = 0; i < inquiry->census->class_count && inquiry->wanted > 0; i++)
        ask_class(inquiry, &inquiry->census->classes[i]);
    if (inquiry->wanted > 0) {
        obstacle->reason = explain(inquiry, &detail);
        if (inquiry->unit.marks & MARK_SUMMONS)
            text_add_string(&detail, ", or a referee");
        explain_absences(inquiry, &detail);
        obstacle->is_of_fleet = !inquiry->is_restricted;
        snprintf(obstacle->detail, sizeof obstacle->detail, "%s", text_string(&detail));
    }
    text_free(&detail);
    return true;
}

static bool check_fleet(struct db *db, struct inquiry *inquiry, const struct batch_row *batch,
                        struct obstacle *obstacle, struct error *err)
{
    struct lane_row *lanes;
    int count;
    bool ok = db_lanes_of_batch(db, batch->id, &lanes, &count, err);

    /* The smallest units first: what stops those stops them all. */
    for (int i = count - 1; ok && i >= 0 && !obstacle->reason; i--) {
        inquiry->lane = &lanes[i];
        ok = check_lane(db, inquiry, obstacle, err);
    }
    free(lanes);
    text_free(&inquiry->unit.spec);
    db_live_tasks_free(&inquiry->live);
    return ok;
}

static bool check_accounts(struct db *db, struct inquiry *inquiry, const struct batch_row *batch,
                           struct obstacle *obstacle, struct error *err)
{
    struct census named = {.independence = inquiry->census->independence};
    struct account_set accounts;
    bool ok = db_batch_accounts(db, batch->id, &accounts, err);

    if (ok && accounts.count) {
        inquiry->census = &named;
        inquiry->is_restricted = true;
        ok = census_begin(&named, db, err);
        named.only_host_id = batch->host_id;
    }
    for (int i = 0; ok && i < accounts.count; i++)
        ok = db_devices_online_of(db, accounts.ids[i], MOST_DEVICES_AN_ACCOUNT, census_add, &named,
                                  err);
    ok = ok && check_fleet(db, inquiry, batch, obstacle, err);
    inquiry->census = NULL;
    census_free(&named);
    return ok;
}

static bool check_disputes(struct db *db, const struct batch_row *batch, struct obstacle *obstacle,
                           struct error *err)
{
    int64_t unit_id;

    if (!db_summons_unanswerable(db, batch->id, &unit_id, err))
        return false;
    if (!unit_id)
        return true;
    obstacle->reason = "no_witness";
    snprintf(obstacle->detail, sizeof obstacle->detail,
             "the reports of unit %" PRId64 " conflict, and it takes established accounts or a "
             "referee to settle that; see \"lull hosts --help\"",
             UNIT_NUMBER(unit_id));
    return true;
}

static void explain_discord(const struct batch_row *batch, struct obstacle *obstacle)
{
    struct text detail = {0};

    text_add_string(&detail, "it is held, because devices keep disagreeing, and none is blamed. ");
    if (batch->needed.relative > 0 || batch->needed.absolute > 0)
        text_printf(&detail, "The reports so far would have passed with %s on what differs. ",
                    tolerance_format(batch->needed).text);
    snprintf(obstacle->detail, sizeof obstacle->detail,
             "%sSubmit again with --rtol and --atol or a mended app, or have it go on with \"lull "
             "batch resume %s\"",
             detail.bytes, batch->name);
    text_free(&detail);
}

static void explain_hold(const struct batch_row *batch, struct obstacle *obstacle)
{
    obstacle->reason = "held";
    if (batch->distrust[0])
        snprintf(
            obstacle->detail, sizeof obstacle->detail,
            "it is held, because its bundle may not run: %s. Cancel it, or publish that bundle "
            "with a signature that is trusted",
            batch->distrust);
    else if (batch->hold == HOLD_DISCORD)
        explain_discord(batch, obstacle);
    else
        snprintf(obstacle->detail, sizeof obstacle->detail,
                 "it is held, because %s failed in its trial and none gave a result. Cancel it, or "
                 "see \"lull batch --help\" to retry the trial or to run the rest anyway",
                 word_count(batch->failed_count, "unit").text);
}

bool obstacle_find(struct db *db, const struct census *census, const struct batch_row *batch,
                   const struct manifest *manifest, struct obstacle *obstacle, struct error *err)
{
    struct inquiry inquiry = {census, manifest, .quorum = batch->quorum};

    *obstacle = (struct obstacle){0};
    if (batch->state == BATCH_PAUSED) {
        obstacle->reason = "paused";
        snprintf(obstacle->detail, sizeof obstacle->detail,
                 "it is paused; \"lull batch resume %s\" lets it go on", batch->name);
    } else if (batch->state == BATCH_HELD) {
        explain_hold(batch, obstacle);
    }
    return batch->state != BATCH_RUNNING ||
           (check_accounts(db, &inquiry, batch, obstacle, err) &&
            (obstacle->reason || batch->leased_count || check_disputes(db, batch, obstacle, err)));
}
