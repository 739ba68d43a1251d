#include "server/schedule/board.h"

#include <stdlib.h>
#include <string.h>

/* Where the batch is, or would go. */
static int place_of(const struct board *board, int64_t batch_id)
{
    int low = 0, high = board->count;

    while (low < high) {
        const int middle = (low + high) / 2;

        if (board->batches[middle]->row.id < batch_id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct share *share_of(struct board *board, int64_t account_id)
{
    struct share *share = board->shares;

    while (share && share->account_id != account_id)
        share = share->next;
    if (!share)
        share = board->shares =
            memory_copy(&(struct share){account_id, 0, board->shares}, sizeof *share);
    return share;
}

bool board_reread_lanes(struct board *board, struct batch *batch, struct error *err)
{
    struct lane_row *rows;
    int count;
    const bool ok = db_lanes_of_batch(board->db, batch->row.id, &rows, &count, err);

    if (ok) {
        free(batch->lanes);
        batch->lanes = memory_new((size_t)count, sizeof *batch->lanes);
        batch->lane_count = count;
        for (int i = 0; i < count; i++)
            batch->lanes[i] = (struct lane){rows[i], .last_queued = POSITION_FRESH};
    }
    free(rows);
    return ok;
}

static void free_batch(struct batch *batch)
{
    free(batch->lanes);
    free(batch->accounts);
    free(batch);
}

static bool add(struct board *board, int64_t batch_id, struct batch **added, struct error *err)
{
    struct batch *batch = memory_new(1, sizeof *batch);
    const int place = place_of(board, batch_id);
    struct account_set accounts;

    if (!db_batch_get(board->db, batch_id, &batch->row, err) ||
        !db_batch_accounts(board->db, batch_id, &accounts, err) ||
        !catalog_get(board->catalog, board->db, batch->row.bundle_id, &batch->manifest, err) ||
        !board_reread_lanes(board, batch, err)) {
        free_batch(batch);
        return false;
    }
    batch->accounts = accounts.count ? memory_copy(&accounts, sizeof accounts) : NULL;
    batch->share = share_of(board, batch->row.account_id);
    board->batches = memory_grow(board->batches, board->count, sizeof(struct batch *));
    memmove(board->batches + place + 1, board->batches + place,
            (size_t)(board->count++ - place) * sizeof(struct batch *));
    *added = board->batches[place] = batch;
    return true;
}

static void drop(struct board *board, struct batch *batch)
{
    const int place = place_of(board, batch->row.id);

    memmove(board->batches + place, board->batches + place + 1,
            (size_t)(--board->count - place) * sizeof(struct batch *));
    free_batch(batch);
}

bool board_load(struct board *board, struct error *err)
{
    struct batch *batch;
    int64_t *ids;
    int count;

    if (board->is_loaded)
        return true;
    bool ok = db_batches_unfinished(board->db, &ids, &count, err);
    for (int i = 0; ok && i < count; i++)
        ok = add(board, ids[i], &batch, err);
    free(ids);
    if (!ok)
        board_clear(board);
    return board->is_loaded = ok;
}

void board_clear(struct board *board)
{
    for (int i = 0; i < board->count; i++)
        free_batch(board->batches[i]);
    free(board->batches);
    for (struct share *share = board->shares, *next; share; share = next) {
        next = share->next;
        free(share);
    }
    *board = (struct board){board->db, .catalog = board->catalog};
}

static void list_for_saving(struct board *board, struct batch *batch)
{
    if (batch->next_marked)
        return;
    /* The last one points to itself, so that NULL means that a batch is not listed. */
    batch->next_marked = board->marked ? board->marked : batch;
    board->marked = batch;
}

bool board_find(struct board *board, int64_t batch_id, struct batch **batch, struct error *err)
{
    if (!board_load(board, err))
        return false;
    const int place = place_of(board, batch_id);
    if (place < board->count && board->batches[place]->row.id == batch_id) {
        *batch = board->batches[place];
        return true;
    }
    if (!add(board, batch_id, batch, err))
        return false;
    list_for_saving(board, *batch); /* which drops it again */
    return true;
}

bool board_find_unit(struct board *board, const struct unit_row *unit, struct batch **batch,
                     struct lane **lane, struct error *err)
{
    if (!board_find(board, UNIT_BATCH(unit->id), batch, err))
        return false;
    for (*lane = (*batch)->lanes; *lane < (*batch)->lanes + (*batch)->lane_count; ++*lane)
        if ((*lane)->row.id == unit->lane_id)
            return true;
    return error_set(err, ERR_STORE, "a unit of %s is in no lane", (*batch)->row.name);
}

void board_mark(struct board *board, struct batch *batch, struct lane *lane)
{
    list_for_saving(board, batch);
    batch->is_marked = true;
    if (lane)
        lane->is_marked = true;
}

void board_alter(struct board *board, struct batch *batch)
{
    board_mark(board, batch, NULL);
    batch->is_altered = true;
}

void board_advertise(struct board *board, struct batch *batch)
{
    board_alter(board, batch);
    for (int i = 0; i < batch->lane_count; i++)
        batch->lanes[i].has_new_work = true;
}

bool board_is_marked(const struct board *board)
{
    for (int i = 0; i < board->count; i++)
        if (board->batches[i]->is_marked)
            return true;
    return false;
}

static bool save_batch(struct board *board, struct batch *batch, struct news *news,
                       struct error *err)
{
    for (struct lane *lane = batch->lanes; lane < batch->lanes + batch->lane_count; lane++) {
        if (lane->is_marked && !db_lane_save(board->db, &lane->row, err))
            return false;
        if ((lane->is_marked || batch->is_altered) && !batch->row.is_run)
            news_add_offer(news,
                           (struct offer){lane->row.id, batch->manifest, lane->row.memory_bytes,
                                          lane_available(batch, lane), lane->has_new_work});
        lane->is_marked = lane->has_new_work = false;
    }
    return (batch->is_altered ? db_batch_save : db_batch_save_counts)(board->db, &batch->row, err);
}

bool board_save(struct board *board, struct news *news, struct error *err)
{
    for (struct batch *batch; (batch = board->marked);) {
        if (batch->is_marked && !save_batch(board, batch, news, err))
            return false;
        board->marked = batch->next_marked == batch ? NULL : batch->next_marked;
        batch->next_marked = NULL;
        batch->is_marked = batch->is_altered = false;
        if (!batch_is_unfinished(&batch->row))
            drop(board, batch);
    }
    return true;
}

bool lane_serves_fresh(const struct batch *batch, const struct lane *lane)
{
    return lane->row.fresh_count > 0 && !batch->row.trial_units;
}

int64_t lane_available(const struct batch *batch, const struct lane *lane)
{
    if (batch->row.state != BATCH_RUNNING)
        return 0;
    return lane->row.begun_wanted +
           (lane_serves_fresh(batch, lane) ? lane->row.fresh_count * batch->row.quorum : 0);
}

bool batch_admits(const struct batch *batch, int64_t account_id)
{
    for (int i = 0; batch->accounts && i < batch->accounts->count; i++)
        if (batch->accounts->ids[i] == account_id)
            return true;
    return !batch->accounts;
}
