#include "tests/unit/support_fleet.h"

#include <stdio.h>

#include "server/schedule/obstacle.h"

static void ask_all(struct fixture *f, int host_count)
{
    for (int i = 0; i < host_count; i++)
        assert_int_equal(sync_host(f, &f->hosts[i], 1, false), 0);
}

void establish(struct fixture *f, int host_count)
{
    assert_true(query_run(f->schedule.db, "UPDATE account SET confirmed_count = ? WHERE id <= ?",
                          WITH(INT(ESTABLISHED_REPORTS), INT(host_count)), &err));
    ask_all(f, host_count);
}

void prove(struct fixture *f, int host_count)
{
    establish(f, host_count);
    assert_true(query_run(f->schedule.db, "UPDATE device SET streak = ? WHERE host_id <= ?",
                          WITH(INT(PROVEN_REPORTS), INT(host_count)), &err));
}

bool take_turns(struct fixture *f, int host_count)
{
    bool has_worked = false;

    for (struct host *host = f->hosts; host < f->hosts + host_count; host++) {
        has_worked |= host->held_count > 0;
        has_worked |= sync_host(f, host, 1, host->held_count > 0) > 0;
    }
    pass_time(f, 1);
    return has_worked;
}

void work_together(struct fixture *f, int host_count)
{
    for (int idle_turns = 0; idle_turns < 3;)
        idle_turns = take_turns(f, host_count) ? 0 : idle_turns + 1;
}

void run_one(struct fixture *f, struct host *host)
{
    assert_int_equal(sync_host(f, host, 1, false), 1);
    sync_host(f, host, 0, true);
}

struct record record_of(const struct fixture *f, const struct host *host)
{
    struct record record;
    int64_t device_id;

    assert_true(query_int(f->schedule.db, "SELECT id FROM device WHERE host_id = ?",
                          WITH(INT(host->id)), &device_id, &err) &&
                db_record_get(f->schedule.db, device_id, &record, &err));
    return record;
}

int64_t wrong_results(const struct fixture *f)
{
    return count(f, "SELECT count(*) FROM unit, feed, task WHERE unit.state = 'valid' AND "
                    "feed.batch_id = unit.id >> 32 AND feed.seq = unit.seq AND task.id = task_id "
                    "AND outputs != X'01000000000000000008000000000000000000000000000000'");
}

const char *why_it_waits(const struct fixture *f)
{
    static char text[2048];
    const struct batch_row batch = batch_named(f, "b");
    struct census census = {0};
    struct obstacle obstacle = {0};
    struct db *db = f->schedule.db;

    assert_true(db_project_advance(db, f->schedule.now_clock, f->schedule.last_stamp, &err) &&
                census_begin(&census, db, &err) &&
                db_devices_online(db, HOSTS, census_add, &census, &err) &&
                obstacle_find(db, &census, &batch, f->manifest, &obstacle, &err));
    snprintf(text, sizeof text, "%s: %s", obstacle.reason ? obstacle.reason : "", obstacle.detail);
    census_free(&census);
    return text;
}
