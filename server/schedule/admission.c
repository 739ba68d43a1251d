/* Whether a device that calls may work, and what its owner is told. */
#include <stdio.h>

#include "db/summons.h"
#include "server/schedule/bars.h"
#include "server/schedule/visit.h"

/* Nothing wakes a host whose bar is lifted. */
#define BARRED_RENEW_MS 30000

static void explain(struct visit *visit, const struct device *device, const struct record *record,
                    const struct bar_row *bar)
{
    struct sync_reply *reply = visit->reply;
    const int64_t rest_ms = record->rest_clock - visit->schedule->now_clock;

    reply->has_credit = true;
    reply->credit = (double)record->account.credit;
    if (bar)
        snprintf(reply->notice, sizeof reply->notice,
                 "%s gets no work: the operator has barred it%s%s", device->model,
                 bar->reason[0] ? ", saying: " : "", bar->reason);
    else if (record->probation_left)
        snprintf(
            reply->notice, sizeof reply->notice,
            "%s is on probation, because %s. It gets one task at a time until it has made %s%s%s",
            device->model,
            record->caught_count ? "it has given a wrong result: check for heat or overclocking"
                                 : "it keeps failing tasks or handing them back",
            word_count(record->probation_left, "more good report").text,
            rest_ms > 0 ? ", and none for " : "", rest_ms > 0 ? word_duration(rest_ms).text : "");
}

static struct candidate describe(const struct visit *visit, const struct device_request *wish,
                                 int place, const struct record *record)
{
    const struct schedule *schedule = visit->schedule;
    struct candidate candidate = {.device_id = visit->devices[place].id,
                                  .host = visit->host,
                                  .device = wish->device,
                                  .model = db_model_key(wish->device.model),
                                  .standing = standing_of(record),
                                  .until_clock = schedule->now_clock + schedule->policy.lease_ms,
                                  .due_clock = INT64_MAX};

    for (int i = 0; i < wish->refused_count; i++)
        candidate.refused |= roster_bundle_bit(&wish->refused[i]);
    return candidate;
}

/* Those that wait for it need not wait out their time. */
static bool dismiss(struct schedule *schedule, struct candidate *candidate, struct error *err)
{
    const bool was_witness =
        roster_dismiss(schedule->roster, candidate->device_id, candidate->host.origin.account_id);

    candidate->until_clock = 0;
    roster_renew(schedule->roster, candidate);
    return !was_witness || db_summons_hasten(schedule->db, candidate->device_id, err);
}

bool visit_admit_device(struct visit *visit, const struct device_request *wish, int place,
                        const struct record *record, bool *may_work, struct error *err)
{
    struct schedule *schedule = visit->schedule;
    struct candidate candidate = describe(visit, wish, place, record);
    const int64_t rest_ms = record->rest_clock - schedule->now_clock;

    if (!bars_load(schedule, err))
        return false;
    const struct bar_row *bar =
        bars_match(schedule->bars, schedule->bar_count, &visit->host, &wish->device);

    explain(visit, &wish->device, record, bar);
    if (bar || rest_ms > 0)
        visit->reply->renew_ms = LESSER(visit->reply->renew_ms, bar ? BARRED_RENEW_MS : rest_ms);
    *may_work = wish->want_ms > 0 && wish->want_tasks > 0 && !bar && rest_ms <= 0;
    if (*may_work) {
        struct summons_row summons;

        if (!db_summons_of_device(schedule->db, candidate.device_id, &summons, err))
            return false;
        visit->is_summoned = summons.unit_id;
        candidate.due_clock = visit->is_summoned ? INT64_MAX : 0;
        roster_enlist(schedule->roster, &candidate, schedule->now_clock);
        return true;
    }
    if (!bar && rest_ms <= 0 && visit->loads[place].count > 0) {
        roster_renew(schedule->roster, &candidate);
        return true;
    }
    return dismiss(schedule, &candidate, err);
}
