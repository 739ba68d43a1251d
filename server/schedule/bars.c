#include "server/schedule/bars.h"

#include <stdlib.h>
#include <strings.h>

#include "db/summons.h"
#include "server/schedule/recall.h"

const struct bar_row *bars_match(const struct bar_row *bars, int count, const struct host_row *host,
                                 const struct device *device)
{
    for (int i = 0; i < count; i++) {
        const struct suspects *barred = &bars[i].suspects;

        if ((!barred->host_id || barred->host_id == host->id) &&
            (!barred->account_id || barred->account_id == host->origin.account_id) &&
            (!barred->driver || barred->driver == device->driver) &&
            (!barred->model[0] || strcasecmp(barred->model, device->model) == 0))
            return &bars[i];
    }
    return NULL;
}

bool bars_load(struct schedule *schedule, struct error *err)
{
    if (schedule->has_bars_loaded)
        return true;
    bars_forget(schedule);
    return schedule->has_bars_loaded =
               db_bars(schedule->db, &schedule->bars, &schedule->bar_count, err);
}

void bars_forget(struct schedule *schedule)
{
    free(schedule->bars);
    schedule->bars = NULL;
    schedule->bar_count = 0;
    schedule->has_bars_loaded = false;
}

static bool is_same(const struct suspects *a, const struct suspects *b)
{
    return a->host_id == b->host_id && a->account_id == b->account_id && a->driver == b->driver &&
           strcasecmp(a->model, b->model) == 0;
}

bool bars_add(struct schedule *schedule, struct bar_row *bar, struct error *err)
{
    if (!bars_load(schedule, err))
        return false;
    for (int i = 0; i < schedule->bar_count; i++) {
        if (is_same(&schedule->bars[i].suspects, &bar->suspects)) {
            *bar = schedule->bars[i];
            return true;
        }
    }
    if (schedule->bar_count >= BARS_MOST)
        return error_set(err, ERR_CONFLICT, "there are %d bars, which is the limit: lift some",
                         BARS_MOST);
    bars_forget(schedule);
    bar->created_ms = schedule->wall_ms;
    return db_bar_add(schedule->db, bar, err) &&
           recall_start(schedule, &bar->suspects, 0, bar->id, err);
}

bool bars_lift(struct schedule *schedule, int64_t bar_id, struct error *err)
{
    bars_forget(schedule);
    return db_bar_remove(schedule->db, bar_id, err);
}

/* The host hears of it at once, and the units that wait for someone like it are decided anew. */
static bool spread_word(struct schedule *schedule, int64_t host_id, struct error *err)
{
    news_wake_host(&schedule->news, host_id);
    schedule->news.has_job = true;
    return db_summons_hasten(schedule->db, 0, err);
}

bool bars_set_referee(struct schedule *schedule, int64_t host_id, bool is_referee,
                      struct error *err)
{
    struct host_row host;

    return db_host_get(schedule->db, host_id, &host, err) &&
           db_host_set_referee(schedule->db, host_id, is_referee, err) &&
           spread_word(schedule, host_id, err);
}

bool bars_pardon(struct schedule *schedule, int64_t host_id, struct error *err)
{
    struct device_row devices[HOST_MAX_KNOWN_DEVICES];
    struct host_row host;
    struct record record;
    int count;

    if (!db_host_get(schedule->db, host_id, &host, err) ||
        !db_devices_of_host(schedule->db, host_id, devices, &count, err))
        return false;
    for (int i = 0; i < count; i++) {
        if (!db_record_get(schedule->db, devices[i].id, &record, err))
            return false;
        standing_pardon(&record);
        if (!db_record_save(schedule->db, devices[i].id, &record, err))
            return false;
    }
    return spread_word(schedule, host_id, err);
}
