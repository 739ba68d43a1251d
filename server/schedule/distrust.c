#include "server/schedule/distrust.h"

/* Its tasks are cancelled as their hosts call, which a new trust file has them do. */
static void review(struct schedule *schedule, struct batch *batch)
{
    struct batch_row *row = &batch->row;

    if (row->distrust[0] && row->state == BATCH_RUNNING) {
        row->state = BATCH_HELD;
        row->hold = HOLD_DISTRUST;
        board_alter(&schedule->board, batch);
    } else if (!row->distrust[0] && row->state == BATCH_HELD && row->hold == HOLD_DISTRUST) {
        row->state = BATCH_RUNNING;
        board_advertise(&schedule->board, batch);
    }
}

bool trust_review_batches(struct schedule *schedule, struct error *err)
{
    struct board *board = &schedule->board;

    if (!board_load(board, err))
        return false;
    for (int i = 0; i < board->count; i++) {
        struct batch *batch = board->batches[i];

        if (!db_bundle_distrust(schedule->db, batch->row.bundle_id, batch->row.distrust, err))
            return false;
        /* So that the board is thrown away if this change is undone. */
        board_mark(board, batch, NULL);
        review(schedule, batch);
    }
    return true;
}

bool distrust_check(const struct batch_row *batch, struct error *err)
{
    return !batch->distrust[0] ||
           error_set(err, ERR_CONFLICT, "the bundle of %s may not run, because %s", batch->name,
                     batch->distrust);
}
