#include "db/blame.h"

#include <stdlib.h>

#include "db/bars.h"
#include "db/query.h"

static bool recall_all(struct db *to, const struct suspects *suspects, int64_t bar_id,
                       struct error *err)
{
    struct project_row project;

    return db_project_get(to, &project, err) &&
           db_recall_add(to, &(struct recall_row){0, *suspects, 0, project.last_stamp, bar_id},
                         err);
}

/* A bar that it had already finds nothing more to recall. */
static bool carry_bars(struct db *from, struct db *to, struct error *err)
{
    struct bar_row *bars;
    int count;
    bool ok = db_bars(from, &bars, &count, err) &&
              query_script(to, "DELETE FROM bar; DELETE FROM recall WHERE bar_id", err);

    for (int i = 0; ok && i < count; i++)
        ok = db_bar_add(to, &bars[i], err) && recall_all(to, &bars[i].suspects, bars[i].id, err);
    free(bars);
    return ok;
}

static bool carry_referee(struct rows *rows, struct db *to, struct error *err)
{
    return query_run(to, "UPDATE host SET is_referee = 1 WHERE id = ?", WITH(INT(rows_int(rows))),
                     err);
}

static bool carry_catch(struct rows *rows, struct db *to, struct error *err)
{
    const int64_t host_id = rows_int(rows), caught_count = rows_int(rows), left = rows_int(rows);
    const char *uuid = rows_text(rows);
    struct suspects caught = {0};

    return query_int(to,
                     "UPDATE device SET caught_count = ?3, probation_left = ?4, streak = 0 "
                     "WHERE host_id = ?1 AND uuid = ?2 AND caught_count < ?3 RETURNING id",
                     WITH(INT(host_id), TEXT(uuid), INT(caught_count), INT(left)),
                     &caught.device_id, err) &&
           (!caught.device_id || (recall_all(to, &caught, 0, err) &&
                                  query_run(to,
                                            "UPDATE account SET confirmed_count = 0, is_caught = 1 "
                                            "WHERE id = (SELECT account_id FROM host WHERE id = ?)",
                                            WITH(INT(host_id)), err)));
}

static bool carry_each(struct rows rows, struct db *to,
                       bool (*carry)(struct rows *rows, struct db *to, struct error *err),
                       struct error *err)
{
    struct error unused;
    bool ok = true;

    while (ok && rows_next(&rows))
        ok = carry(&rows, to, err);
    return rows_end(&rows, ok ? err : &unused) && ok;
}

bool db_carry_blame(struct db *from, struct db *to, struct error *err)
{
    bool has_blame;

    if (!query_exists(from, "SELECT 1 FROM sqlite_schema WHERE name = 'bar'", NULL, &has_blame,
                      err))
        return false;
    return !has_blame ||
           (carry_bars(from, to, err) &&
            query_run(to, "UPDATE host SET is_referee = 0 WHERE is_referee", NULL, err) &&
            carry_each(query(from, "SELECT id FROM host WHERE is_referee", NULL), to, carry_referee,
                       err) &&
            carry_each(query(from,
                             "SELECT host_id, caught_count, probation_left, uuid FROM device "
                             "WHERE caught_count > 0",
                             NULL),
                       to, carry_catch, err));
}
