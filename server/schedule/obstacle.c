/* Asks, of the unit at the head of each lane: could the hosts online give it the tasks it wants? */
#include "server/schedule/obstacle.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/schedule/match.h"

struct inquiry {
    const struct census *census;
    const struct manifest *manifest;
    const struct lane_row *lane;
    struct unit_row unit;
    struct live_tasks live; /* the unit's, and then one for each host found that could join them */
    int wanted;
    bool has_code;
    int64_t most_memory_bytes; /* among the devices that have code */
};

static void ask_class(struct inquiry *inquiry, const struct device_class *class)
{
    struct live_tasks *live = &inquiry->live;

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
        live->tasks[live->count++].row = (struct task_row){.origin = member->origin};
        inquiry->wanted--;
    }
}

static const char *explain(const struct inquiry *inquiry, int quorum, struct text *detail)
{
    static const char *const ordinals[] = {"a first", "a second", "a third", "a fourth", "a fifth"};
    const size_t have = (size_t)inquiry->live.count;

    if (inquiry->census->device_count == 0) {
        text_add_string(detail, "no host is online");
        return "no_host";
    }
    if (!inquiry->has_code) {
        text_add_string(detail, "no host that is online offers ");
        manifest_describe_devices(inquiry->manifest, detail);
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

static bool check_lane(struct db *db, struct inquiry *inquiry, int quorum,
                       struct obstacle *obstacle, struct error *err)
{
    struct live_tasks *live = &inquiry->live;
    struct text detail = {0};

    if (!db_unit_queued_after(db, inquiry->lane->id, POSITION_ASIDE, &inquiry->unit, err) ||
        !db_live_tasks(db, inquiry->unit.id, live, err))
        return false;
    inquiry->wanted = inquiry->unit.id ? least_wanted(&inquiry->unit, live, quorum) : 0;
    for (int i = 0; i < live->count; i++)
        live->tasks[i].row.is_late = false;
    inquiry->has_code = false;
    inquiry->most_memory_bytes = 0;
    for (int i = 0; i < inquiry->census->class_count && inquiry->wanted > 0; i++)
        ask_class(inquiry, &inquiry->census->classes[i]);
    if (inquiry->wanted > 0) {
        obstacle->reason = explain(inquiry, quorum, &detail);
        obstacle->is_of_fleet = true;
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
        ok = check_lane(db, inquiry, batch->quorum, obstacle, err);
    }
    free(lanes);
    text_free(&inquiry->unit.spec);
    db_live_tasks_free(&inquiry->live);
    return ok;
}

bool obstacle_find(struct db *db, const struct census *census, const struct batch_row *batch,
                   const struct manifest *manifest, struct obstacle *obstacle, struct error *err)
{
    *obstacle = (struct obstacle){0};
    if (batch->state == BATCH_PAUSED) {
        obstacle->reason = "paused";
        snprintf(obstacle->detail, sizeof obstacle->detail,
                 "it is paused; \"lull batch resume %s\" lets it go on", batch->name);
    } else if (batch->state == BATCH_HELD) {
        obstacle->reason = "held";
        snprintf(obstacle->detail, sizeof obstacle->detail,
                 "it is held, because %s failed in its trial and none gave a result. Cancel it, or "
                 "see \"lull batch --help\" to retry the trial or to run the rest anyway",
                 word_count(batch->failed_count, "unit").text);
    }
    return batch->state != BATCH_RUNNING ||
           check_fleet(db, &(struct inquiry){census, .manifest = manifest}, batch, obstacle, err);
}
