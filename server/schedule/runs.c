#include "server/schedule/runs.h"

#include "common/program.h"
#include "db/runs.h"
#include "server/schedule/control.h"

bool runs_own_bundle(const struct manifest *manifest)
{
    return manifest->program && text_equal(manifest->app.name, PROGRAM_RUN_APP);
}

struct call {
    struct news *news;
    int64_t host_id; /* or 0 for all */
};

static void wake_host(void *context, const struct sighting *sighting)
{
    const struct call *call = context;

    if (sighting->host.bundle_formats & FORMATS_PROGRAMS &&
        (!call->host_id || call->host_id == sighting->host.id))
        news_wake_host(call->news, sighting->host.id);
}

bool runs_wake_hosts(struct schedule *schedule, int64_t batch_id, struct error *err)
{
    struct batch *batch;
    bool ok = board_find(&schedule->board, batch_id, &batch, err);

    for (int i = 0; ok && batch->row.is_run && batch->accounts && i < batch->accounts->count; i++)
        ok =
            db_devices_online_of(schedule->db, batch->accounts->ids[i], RUN_MOST_DEVICES, wake_host,
                                 &(struct call){&schedule->news, batch->row.host_id}, err);
    return ok;
}

static bool remove_run(struct schedule *schedule, int64_t batch_id, struct error *err)
{
    struct batch_row row;

    return db_batch_get(schedule->db, batch_id, &row, err) &&
           control_apply(schedule,
                         &(struct control){row.name, .action = batch_is_unfinished(&row)
                                                                   ? CONTROL_CANCEL
                                                                   : CONTROL_DELETE},
                         err);
}

bool runs_sweep(struct schedule *schedule, bool *has_more, struct error *err)
{
    int64_t batch_id, bundle_id;

    if (!db_run_before(schedule->db, schedule->wall_ms - RUN_KEPT_MS, &batch_id, err) ||
        !db_bundle_delete_unused(schedule->db, schedule->wall_ms - RUN_BUNDLE_KEPT_MS, &bundle_id,
                                 err))
        return false;
    if (bundle_id)
        catalog_forget(schedule->catalog, bundle_id, schedule->now_clock);
    *has_more |= batch_id || bundle_id;
    return !batch_id || remove_run(schedule, batch_id, err);
}
