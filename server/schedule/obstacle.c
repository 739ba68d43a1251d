/* Asks, of the unit at the head of each lane: could the hosts online give it the tasks it wants? */
#include "server/schedule/obstacle.h"

#include <inttypes.h>
#include <stdio.h>

#include "server/schedule/match.h"

/* In a larger fleet, nothing is claimed. */
#define MOST_DEVICES_SEEN 20000

struct census {
    const struct policy *policy;
    const struct manifest *manifest;
    struct lane_row lane;
    struct unit_row unit;
    struct live_tasks live; /* the unit's, and then one for each host found that could join them */
    int wanted, seen, with_code, with_memory;
};

static bool count_device(void *context, const struct host_row *host, const struct device *device)
{
    struct census *census = context;
    const enum match match =
        match_device(census->manifest, census->lane.memory_bytes, host->bundle_formats, device);

    census->seen++;
    census->with_code += match != MATCH_NO_CODE;
    census->with_memory += match == MATCH_YES;
    if (match == MATCH_YES && census->live.count < UNIT_MAX_LIVE_TASKS &&
        quorum_admits(census->policy->independence, &census->live, &host->origin)) {
        census->live.tasks[census->live.count++].row.origin = host->origin;
        census->wanted--;
    }
    return census->wanted > 0 && census->seen < MOST_DEVICES_SEEN;
}

static const char *explain(const struct census *census, int quorum, struct text *detail)
{
    static const char *const ordinals[] = {"a first", "a second", "a third", "a fourth", "a fifth"};
    const size_t have = (size_t)census->live.count;

    if (census->seen == 0) {
        text_add_string(detail, "no host is online");
        return "no_host";
    }
    if (census->with_code == 0) {
        text_add_string(detail, "no host that is online offers ");
        manifest_describe_devices(census->manifest, detail);
        return "no_device";
    }
    if (census->with_memory == 0) {
        text_printf(detail, "no host that is online has %s for a unit",
                    word_bytes(census->lane.memory_bytes).text);
        return "no_memory";
    }
    text_printf(detail, "it needs %s account%s",
                have < COUNT_OF(ordinals) ? ordinals[have] : "another",
                census->policy->independence == INDEPENDENCE_NETWORK ? " on another network" : "");
    if (census->live.count < quorum)
        text_printf(detail, " to make a quorum of %d", quorum);
    else
        text_printf(detail, " to settle unit %" PRId64, UNIT_NUMBER(census->unit.id));
    return "no_quorum";
}

static bool check_lane(struct db *db, struct census *census, int quorum, struct obstacle *obstacle,
                       struct error *err)
{
    struct text detail = {0};

    if (!db_unit_queued_after(db, census->lane.id, 0, &census->unit, err) ||
        !db_live_tasks(db, census->unit.id, &census->live, err))
        return false;
    census->wanted = census->unit.id ? census->unit.wanted : 0;
    census->seen = census->with_code = census->with_memory = 0;
    if (!db_devices_online(db, count_device, census, err))
        return false;
    if (census->wanted > 0 && census->seen < MOST_DEVICES_SEEN) {
        obstacle->reason = explain(census, quorum, &detail);
        snprintf(obstacle->detail, sizeof obstacle->detail, "%s", text_string(&detail));
    }
    text_free(&detail);
    return true;
}

bool obstacle_find(struct db *db, const struct policy *policy, const struct batch_row *batch,
                   const struct manifest *manifest, struct obstacle *obstacle, struct error *err)
{
    struct census census = {policy, manifest, .lane = {.batch_id = batch->id}};
    bool ok = true;

    obstacle->reason = NULL;
    while (ok && batch->state == BATCH_RUNNING && !obstacle->reason &&
           (ok = db_lane_next(db, &census.lane, err)) && census.lane.batch_id == batch->id)
        ok = check_lane(db, &census, batch->quorum, obstacle, err);
    text_free(&census.unit.spec);
    db_live_tasks_free(&census.live);
    return ok;
}
