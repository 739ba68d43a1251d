#include "db/browse.h"

#include "db/query.h"

#define IN_RANGE " id > ?1 AND id <= ?2 "
#define IN_ORDER "ORDER BY 1 LIMIT ?3"

const char *const unit_filter_names[] = {"open", "valid", "failed", "cancelled", "disputed", NULL};

/* Open units have no index by number, which every submission and result would pay for. While they
 * are few, the lanes' queues serve; while they are many, a walk soon meets some. A cancelled batch
 * leaves the units that had not begun as they were. */
static const char *choose_query(const struct batch_row *batch, enum unit_filter filter,
                                bool *is_walk)
{
    const bool is_cancelled = batch->state == BATCH_CANCELLED;
    const int64_t undecided = batch->unit_count - batch->valid_count - batch->failed_count;

    *is_walk = false;
    if (filter == FILTER_NONE)
        return "SELECT id FROM unit WHERE" IN_RANGE IN_ORDER;
    if (filter == FILTER_VALID)
        return "SELECT id FROM unit INDEXED BY unit_valid WHERE state = 'valid' AND" IN_RANGE
            IN_ORDER;
    if (filter == FILTER_FAILED)
        return "SELECT id FROM unit INDEXED BY unit_failed WHERE state = 'failed' AND" IN_RANGE
            IN_ORDER;
    if (filter == FILTER_DISPUTED)
        return "SELECT unit_id FROM dispute CROSS JOIN unit ON unit.id = unit_id WHERE "
               "unit_id > ?1 AND unit_id <= ?2 AND state = 'valid' " IN_ORDER;
    if (is_cancelled != (filter == FILTER_CANCELLED) || !undecided)
        return NULL;
    *is_walk = is_cancelled || undecided > BROWSE_MOST_LOOKS;
    if (*is_walk)
        return "SELECT id FROM unit WHERE state IN ('open', 'cancelled') AND" IN_RANGE IN_ORDER;
    return "SELECT id FROM unit INDEXED BY unit_queue WHERE position IS NOT NULL AND lane_id IN "
           "(SELECT id FROM lane WHERE batch_id = ?1 >> 32) AND" IN_RANGE IN_ORDER;
}

bool db_units_browse(struct db *db, const struct batch_row *batch, struct unit_page *page,
                     struct error *err)
{
    bool is_walk;
    const char *sql = choose_query(batch, page->filter, &is_walk);
    const int64_t last =
        is_walk ? LESSER(page->after + BROWSE_MOST_LOOKS, batch->unit_count) : batch->unit_count;

    page->count = 0;
    page->next = last < batch->unit_count ? last : 0;
    if (!sql)
        return true;
    struct rows rows = query(db, sql,
                             WITH(INT(UNIT_ID(batch->id, page->after)),
                                  INT(UNIT_ID(batch->id, last)), INT(page->most + 1)));
    while (rows_next(&rows)) {
        if (page->count == page->most)
            page->next = page->numbers[page->count - 1];
        else
            page->numbers[page->count++] = UNIT_NUMBER(rows_int(&rows));
    }
    return rows_end(&rows, err);
}

bool db_unit_failure(struct db *db, int64_t unit_id, struct text *reason, struct error *err)
{
    struct rows rows = query(db,
                             "SELECT reason FROM unit CROSS JOIN feed ON batch_id = ?1 >> 32 AND "
                             "feed.seq = unit.seq WHERE unit.id = ?1",
                             WITH(INT(unit_id)));

    if (rows_next(&rows))
        rows_bytes(&rows, reason);
    return rows_end_found(&rows, "failure", err);
}

bool db_task_cards(struct db *db, int64_t unit_id, struct task_card cards[BROWSE_MOST_TASKS],
                   int *count, struct error *err)
{
    struct rows rows =
        query(db,
              "SELECT task.id, host_id, device_id, account_id, state, name, model, message, "
              "leased_ms, ended_ms, run_ms, run_ms IS NOT NULL FROM task CROSS JOIN account ON "
              "account.id = account_id WHERE task.id IN (SELECT id FROM task WHERE unit_id = ? "
              "ORDER BY state IN ('reported', 'agreed', 'disagreed') DESC, id DESC LIMIT ?) "
              "ORDER BY task.id",
              WITH(INT(unit_id), INT(BROWSE_MOST_TASKS)));

    for (*count = 0; rows_next(&rows); ++*count) {
        struct task_card *card = &cards[*count];

        card->id = rows_int(&rows);
        card->host_id = rows_int(&rows);
        card->device_id = rows_int(&rows);
        card->account_id = rows_int(&rows);
        card->state = rows_choice(&rows, task_state_names);
        rows_copy_text(&rows, card->account, sizeof card->account);
        rows_copy_text(&rows, card->model, sizeof card->model);
        rows_copy_text(&rows, card->message, sizeof card->message);
        card->leased_ms = rows_int(&rows);
        card->ended_ms = rows_int(&rows);
        card->run_ms = rows_int(&rows);
        card->has_outputs = rows_int(&rows);
    }
    return rows_end(&rows, err);
}

bool db_comparison_get(struct db *db, struct pair pair, struct difference *difference,
                       struct error *err)
{
    struct rows rows = query(db,
                             "SELECT difference, is_near, needed_rtol, needed_atol FROM comparison "
                             "WHERE first_id = ? AND second_id = ?",
                             WITH(INT(pair.first_id), INT(pair.second_id)));

    text_clear(&difference->text);
    if (rows_next(&rows)) {
        rows_bytes(&rows, &difference->text);
        difference->is_near = rows_int(&rows);
        difference->needed.relative = rows_real(&rows);
        difference->needed.absolute = rows_real(&rows);
    }
    return rows_end(&rows, err);
}
