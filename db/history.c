#include "db/history.h"

#include "db/query.h"

const char *const span_names[] = {"hour", "day", "month", NULL};

/* Each step is a whole number of the first's. */
static const struct {
    int64_t step_seconds;
    int point_count;
} spans[SPAN_COUNT] = {{10, 360}, {300, 288}, {7200, 360}};

static int64_t step_at(enum history_span span, int64_t wall_ms)
{
    return wall_ms / 1000 / spans[span].step_seconds;
}

/* Points that lie far ahead are from a time when the machine's clock was wrong. */
static bool note_span(struct db *db, enum history_span span, int64_t wall_ms, struct error *err)
{
    const int64_t seconds = spans[span].step_seconds, step = step_at(span, wall_ms);

    return query_run(db,
                     "INSERT INTO history SELECT ?, ?, max(valid_count - noted_valid, 0), "
                     "max(credit - noted_credit, 0), hosts_online, devices_online FROM project "
                     "WHERE true ON CONFLICT DO UPDATE SET units = units + excluded.units, "
                     "credit = credit + excluded.credit, hosts = max(hosts, excluded.hosts), "
                     "devices = max(devices, excluded.devices)",
                     WITH(INT(seconds), INT(step)), err) &&
           query_run(db, "DELETE FROM history WHERE step_seconds = ? AND step <= ?",
                     WITH(INT(seconds), INT(step - spans[span].point_count)), err) &&
           query_run(db, "DELETE FROM history WHERE step_seconds = ? AND step > ?",
                     WITH(INT(seconds), INT(step + spans[span].point_count)), err);
}

bool db_history_note(struct db *db, int64_t wall_ms, struct error *err)
{
    bool has_news;

    if (!query_exists(db,
                      "SELECT 1 FROM project LEFT JOIN history ON step_seconds = ? AND step = ? "
                      "WHERE valid_count != noted_valid OR project.credit != noted_credit OR "
                      "hosts_online > coalesce(history.hosts, 0) OR "
                      "devices_online > coalesce(history.devices, 0)",
                      WITH(INT(spans[SPAN_HOUR].step_seconds), INT(step_at(SPAN_HOUR, wall_ms))),
                      &has_news, err))
        return false;
    if (!has_news)
        return true;
    for (int span = 0; span < SPAN_COUNT; span++)
        if (!note_span(db, span, wall_ms, err))
            return false;
    return query_change_one(
        db, "UPDATE project SET noted_valid = valid_count, noted_credit = credit", NULL, err);
}

bool db_history_get(struct db *db, enum history_span span, int64_t wall_ms, struct history *history,
                    struct error *err)
{
    const int64_t seconds = spans[span].step_seconds, last = step_at(span, wall_ms),
                  first = last - spans[span].point_count + 1;
    struct rows rows = query(db,
                             "SELECT step, units, credit, hosts, devices FROM history "
                             "WHERE step_seconds = ? AND step BETWEEN ? AND ?",
                             WITH(INT(seconds), INT(first), INT(last)));

    *history = (struct history){seconds, 1000 * seconds * first, .count = spans[span].point_count};
    while (rows_next(&rows)) {
        struct point *point = &history->points[rows_int(&rows) - first];

        point->units = rows_int(&rows);
        point->credit = rows_int(&rows);
        point->hosts = rows_int(&rows);
        point->devices = rows_int(&rows);
    }
    return rows_end(&rows, err);
}
