#include "db/tasks.h"

#include "db/query.h"

#define TASK_COLUMNS                                                                               \
    "id, unit_id, host_id, device_id, account_id, network, sync_number, leased_clock, "            \
    "deadline_clock, estimate_ms, state, is_late, is_summoned, standing, suspicion"

const char *const task_state_names[] = {"leased",   "reported", "agreed",    "disagreed", "expired",
                                        "returned", "errored",  "cancelled", "withdrawn", NULL};

static void read_task(struct rows *rows, struct task_row *task)
{
    task->id = rows_int(rows);
    task->unit_id = rows_int(rows);
    task->host_id = rows_int(rows);
    task->device_id = rows_int(rows);
    task->origin.account_id = rows_int(rows);
    rows_copy_text(rows, task->origin.network, sizeof task->origin.network);
    task->sync_number = rows_int(rows);
    task->leased_clock = rows_int(rows);
    task->deadline_clock = rows_int(rows);
    task->estimate_ms = rows_int(rows);
    task->state = rows_choice(rows, task_state_names);
    task->is_late = rows_int(rows);
    task->is_summoned = rows_int(rows);
    task->standing = rows_int(rows);
    task->suspicion = (int)rows_int(rows);
}

uint64_t db_model_key(const char *model)
{
    uint64_t key = 0;

    for (; *model; model++)
        key = (key ^ (unsigned char)*model) * UINT64_C(0x100000001b3);
    return (key ^ key >> 32) * UINT64_C(0x9e3779b97f4a7c15);
}

bool db_task_add(struct db *db, const struct task_row *task, const struct device *device,
                 int64_t wall_ms, struct error *err)
{
    return query_change_one(
        db,
        "INSERT OR FAIL INTO task (id, unit_id, host_id, device_id, account_id, network, "
        "sync_number, leased_clock, deadline_clock, estimate_ms, model, arch, driver, leased_ms, "
        "is_summoned, standing, suspicion, state) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'leased')",
        WITH(INT(task->id), INT(task->unit_id), INT(task->host_id), INT(task->device_id),
             INT(task->origin.account_id), TEXT(task->origin.network), INT(task->sync_number),
             INT(task->leased_clock), INT(task->deadline_clock), INT(task->estimate_ms),
             TEXT(device->model), INT(device->arch), INT(device->driver), INT(wall_ms),
             INT(task->is_summoned), INT(task->standing), INT(task->suspicion)),
        err);
}

bool db_task_troubles(struct db *db, int64_t unit_id, int64_t host_id, int64_t device_id,
                      struct troubles *troubles, struct error *err)
{
    struct rows rows = query(db,
                             "SELECT sum(message != '' AND device_id = ?3), "
                             "sum(coalesce(message, '') = ''), max(ended_ms) FROM task "
                             "WHERE unit_id = ?1 AND host_id = ?2 "
                             "AND state IN ('returned', 'expired')",
                             WITH(INT(unit_id), INT(host_id), INT(device_id)));

    rows_next(&rows);
    troubles->given_up_count = rows_int(&rows);
    troubles->lost_count = rows_int(&rows);
    troubles->latest_ms = rows_int(&rows);
    return rows_end(&rows, err);
}

bool db_task_get(struct db *db, int64_t id, struct task_row *task, struct error *err)
{
    struct rows rows = query(db, "SELECT " TASK_COLUMNS " FROM task WHERE id = ?", WITH(INT(id)));

    if (rows_next(&rows))
        read_task(&rows, task);
    return rows_end_found(&rows, "task", err);
}

bool db_task_outputs(struct db *db, int64_t id, struct text *outputs, struct error *err)
{
    struct rows rows = query(db, "SELECT outputs FROM task WHERE id = ?", WITH(INT(id)));

    if (rows_next(&rows))
        rows_bytes(&rows, outputs);
    return rows_end_found(&rows, "task", err);
}

bool db_tasks_leased_to(struct db *db, int64_t host_id, struct task_row **tasks, int *count,
                        struct error *err)
{
    struct rows rows = query(
        db, "SELECT " TASK_COLUMNS " FROM task WHERE host_id = ? AND state = 'leased' ORDER BY id",
        WITH(INT(host_id)));

    *tasks = NULL;
    for (*count = 0; rows_next(&rows); ++*count) {
        *tasks = memory_grow(*tasks, *count, sizeof **tasks);
        read_task(&rows, &(*tasks)[*count]);
    }
    return rows_end(&rows, err);
}

bool db_live_tasks(struct db *db, int64_t unit_id, struct live_tasks *live, struct error *err)
{
    struct rows rows =
        query(db,
              "SELECT " TASK_COLUMNS
              ", model, arch, outputs, message FROM task WHERE unit_id = ? ORDER BY id",
              WITH(INT(unit_id)));

    live->count = live->ended_count = 0;
    while (live->count < UNIT_MAX_LIVE_TASKS && rows_next(&rows)) {
        struct live_task *task = &live->tasks[live->count];

        read_task(&rows, &task->row);
        task->model = db_model_key(rows_text(&rows));
        task->is_on_gpu = rows_int(&rows) > 0;
        task->seniority = 0;
        if (task->row.state == TASK_REPORTED)
            rows_bytes(&rows, &task->outputs);
        if (task->row.state == TASK_ERRORED) {
            rows.column++;
            rows_bytes(&rows, &task->message);
        }
        const bool is_live = task->row.state == TASK_LEASED || task->row.state == TASK_REPORTED ||
                             task->row.state == TASK_ERRORED;
        live->count += is_live;
        if (!is_live)
            live->leavers[live->ended_count++ % UNIT_KEPT_LEAVERS] = task->row.host_id;
    }
    return rows_end(&rows, err);
}

bool db_agreed_tasks(struct db *db, int64_t unit_id, struct live_tasks *agreed, struct error *err)
{
    struct rows rows =
        query(db, "SELECT " TASK_COLUMNS " FROM task WHERE unit_id = ? AND state = 'agreed'",
              WITH(INT(unit_id)));

    for (agreed->count = 0; agreed->count < UNIT_MAX_LIVE_TASKS && rows_next(&rows);
         agreed->count++)
        read_task(&rows, &agreed->tasks[agreed->count].row);
    return rows_end(&rows, err);
}

void db_live_tasks_free(struct live_tasks *live)
{
    for (int i = 0; i < UNIT_MAX_LIVE_TASKS; i++) {
        text_free(&live->tasks[i].outputs);
        text_free(&live->tasks[i].message);
    }
}

bool db_task_move(struct db *db, const struct task_row *task, enum task_state state,
                  const char *message, int64_t wall_ms, struct error *err)
{
    return query_change_one(
               db,
               "UPDATE OR FAIL task SET state = ?3, message = ?4, "
               "is_late = is_late AND ?3 != 'leased', "
               "ended_ms = CASE WHEN ?3 = 'leased' THEN NULL WHEN ?2 IN ('reported', 'agreed') "
               "THEN ended_ms ELSE ?5 END "
               "WHERE id = ?1 AND state = ?2",
               WITH(INT(task->id), TEXT(task_state_names[task->state]),
                    TEXT(task_state_names[state]), TEXT(message), INT(wall_ms)),
               err) &&
           (state != TASK_DISAGREED || query_run(db, "INSERT OR IGNORE INTO dispute VALUES (?)",
                                                 WITH(INT(task->unit_id)), err));
}

bool db_task_mark_late(struct db *db, int64_t id, struct error *err)
{
    return query_change_one(db, "UPDATE task SET is_late = 1 WHERE id = ? AND state = 'leased'",
                            WITH(INT(id)), err);
}

bool db_task_report(struct db *db, const struct task_row *task, const struct text *outputs,
                    int64_t run_ms, int64_t wall_ms, struct error *err)
{
    return query_change_one(
        db,
        "UPDATE OR FAIL task SET state = 'reported', outputs = ?3, run_ms = ?4, "
        "ended_ms = ?5, message = NULL WHERE id = ?1 AND state = ?2",
        WITH(INT(task->id), TEXT(task_state_names[task->state]),
             BLOB(outputs->bytes, outputs->size), INT(run_ms), INT(wall_ms)),
        err);
}

bool db_task_file_add(struct db *db, int64_t task_id, const char *name, const struct hash *sha256,
                      struct error *err)
{
    /* Its batch may have been deleted while the file came. */
    return query_run(db,
                     "INSERT OR IGNORE INTO task_file SELECT id, ?2, ?3 FROM task WHERE id = ?1",
                     WITH(INT(task_id), TEXT(name), HASH(sha256)), err);
}

bool db_task_file_get(struct db *db, int64_t task_id, const char *name, struct hash *sha256,
                      struct error *err)
{
    struct rows rows = query(db, "SELECT sha256 FROM task_file WHERE task_id = ? AND name = ?",
                             WITH(INT(task_id), TEXT(name)));

    if (rows_next(&rows))
        rows_fixed(&rows, sha256, sizeof *sha256);
    return rows_end_found(&rows, "output", err);
}

bool db_comparison_ask(struct db *db, struct pair pair, bool *is_pending,
                       struct difference *difference, struct error *err)
{
    const struct bound *ids = WITH(INT(pair.first_id), INT(pair.second_id));

    if (!query_run(db, "INSERT OR IGNORE INTO comparison (first_id, second_id) VALUES (?, ?)", ids,
                   err))
        return false;
    struct rows rows =
        query(db,
              "SELECT difference IS NULL, difference, is_near, needed_rtol, needed_atol "
              "FROM comparison WHERE first_id = ? AND second_id = ?",
              ids);
    if (rows_next(&rows)) {
        *is_pending = rows_int(&rows);
        rows_bytes(&rows, &difference->text);
        difference->is_near = rows_int(&rows);
        difference->needed.relative = rows_real(&rows);
        difference->needed.absolute = rows_real(&rows);
    }
    return rows_end_found(&rows, "comparison", err);
}

bool db_comparison_next(struct db *db, struct pair *pair, struct error *err)
{
    struct rows rows =
        query(db,
              "SELECT first_id, second_id FROM comparison INDEXED BY comparison_pending "
              "WHERE difference IS NULL AND (first_id, second_id) > (?, ?) ORDER BY first_id, "
              "second_id LIMIT 1",
              WITH(INT(pair->first_id), INT(pair->second_id)));

    *pair = (struct pair){0};
    if (rows_next(&rows)) {
        pair->first_id = rows_int(&rows);
        pair->second_id = rows_int(&rows);
    }
    return rows_end(&rows, err);
}

bool db_comparison_decide(struct db *db, struct pair pair, const struct difference *difference,
                          struct error *err)
{
    return query_change_one(
        db,
        "UPDATE comparison SET difference = ?3, is_near = ?4, needed_rtol = ?5, needed_atol = ?6 "
        "WHERE first_id = ?1 AND second_id = ?2 AND difference IS NULL",
        WITH(INT(pair.first_id), INT(pair.second_id), TEXT(text_string(&difference->text)),
             INT(difference->is_near), REAL(difference->needed.relative),
             REAL(difference->needed.absolute)),
        err);
}
