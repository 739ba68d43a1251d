#include "server/schedule/schedule.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>

#include "common/file.h"
#include "server/schedule/bars.h"
#include "server/schedule/ledger.h"
#include "server/schedule/records.h"

bool schedule_start(struct schedule *schedule, struct error *err)
{
    struct project_row project;

    if (!db_project_get(schedule->db, &project, err))
        return false;
    schedule->now_clock = project.now_clock;
    /* Stamps are used more slowly than this rises. So a database put back to an older state, by
     * whatever means, still gives out none that its lost future did. */
    schedule->last_stamp = GREATER(project.last_stamp, schedule->wall_ms * STAMPS_PER_MS);
    schedule->memos = memos_new();
    schedule->roster = roster_new();
    randombytes_buf(schedule->dice.seed, sizeof schedule->dice.seed);
    schedule->board = (struct board){schedule->db, .catalog = schedule->catalog};
    return board_load(&schedule->board, err);
}

void schedule_free(struct schedule *schedule)
{
    board_clear(&schedule->board);
    memos_free(schedule->memos);
    roster_free(schedule->roster);
    bars_forget(schedule);
    records_discard(schedule);
    ledger_discard(schedule);
    news_free(&schedule->news);
}

bool schedule_end_change(struct schedule *schedule, struct error *err)
{
    return records_save(schedule, err) && ledger_save(schedule, err) &&
           board_save(&schedule->board, &schedule->news, err);
}

bool schedule_save(struct schedule *schedule, struct error *err)
{
    return db_project_advance(schedule->db, schedule->now_clock, schedule->last_stamp, err);
}

void schedule_undo_change(struct schedule *schedule)
{
    /* Only a saved batch adds an offer. */
    if (schedule->news.offer_count || board_is_marked(&schedule->board))
        schedule_forget(schedule);
    records_discard(schedule);
    ledger_discard(schedule);
    news_free(&schedule->news);
}

void schedule_forget(struct schedule *schedule)
{
    board_clear(&schedule->board);
    memos_forget(schedule->memos);
    bars_forget(schedule);
    records_discard(schedule);
    ledger_discard(schedule);
    news_free(&schedule->news);
}

int64_t schedule_stamp(struct schedule *schedule)
{
    return ++schedule->last_stamp;
}

bool schedule_note_problem(struct schedule *schedule, int64_t unit_id, const char *what,
                           const char *detail, struct error *err)
{
    struct batch *batch;

    if (!board_find(&schedule->board, UNIT_BATCH(unit_id), &batch, err))
        return false;
    text_copy_printable(
        batch->row.last_problem, sizeof batch->row.last_problem,
        path_printf("unit %" PRId64 " %s: %s", UNIT_NUMBER(unit_id), what, detail).text);
    board_alter(&schedule->board, batch);
    return true;
}
