/* Finding work for a device: from the batch whose turn it is, and the lanes that suit the device.
 */
#include <stdlib.h>

#include "db/summons.h"
#include "server/schedule/bars.h"
#include "server/schedule/match.h"
#include "server/schedule/search.h"
#include "server/schedule/turns.h"
#include "server/schedule/witness.h"

#define MOST_SUMMONSES_DECLINED 64

static bool can_run(const struct search *search, const struct batch *batch, const struct lane *lane)
{
    const struct device_request *wish = search->wish;

    if (batch->row.is_run != search->is_for_run ||
        (batch->row.host_id && batch->row.host_id != search->visit->host.id) ||
        !batch_admits(batch, search->visit->host.origin.account_id) ||
        (batch->row.quorum == 1 && standing_is_doubted(search->record)) ||
        match_device(batch->manifest, lane->row.memory_bytes, search->visit->host.bundle_formats,
                     &wish->device) != MATCH_YES)
        return false;
    for (int i = 0; i < wish->refused_count; i++)
        if (hash_equal(&wish->refused[i], &batch->manifest->id))
            return false;
    return true;
}

static bool suits(const struct search *search, const struct batch *batch, const struct lane *lane)
{
    return lane_available(batch, lane) && can_run(search, batch, lane);
}

static bool any_lane_suits(const struct search *search, const struct batch *batch)
{
    for (int i = 0; i < batch->lane_count; i++)
        if (suits(search, batch, &batch->lanes[i]))
            return true;
    return false;
}

/* The largest units come first, since fewer devices can take them. */
static bool search_batch(struct search *search, struct batch *batch, struct error *err)
{
    struct docket *docket = &search->visit->docket;

    docket->batch = batch;
    for (int i = 0; i < batch->lane_count && search_wants_more(search); i++) {
        docket->lane = &batch->lanes[i];
        if (suits(search, batch, docket->lane) && !search_lane(search, err))
            return false;
    }
    return true;
}

static bool search_board(struct search *search, struct error *err)
{
    struct schedule *schedule = search->visit->schedule;
    struct board *board = &schedule->board;
    struct turns turns = {0};
    bool ok = board_load(board, err);

    turns_pass_time(board, schedule->now_clock);
    for (int i = 0; i < board->count; i++)
        if (any_lane_suits(search, board->batches[i]))
            turns_add(&turns, board->batches[i]);
    for (struct batch *batch; ok && search_wants_more(search) && (batch = turns_take(&turns));)
        ok = search_batch(search, batch, err);
    free(turns.batches);
    return ok;
}

/* The device was drawn for these, so they come before any batch's turn. One that it cannot take
 * after all waits a while for another. */
static bool answer_summonses(struct search *search, struct error *err)
{
    struct visit *visit = search->visit;
    struct docket *docket = &visit->docket;
    struct summons_row summons;

    for (int declined = 0; declined < MOST_SUMMONSES_DECLINED && search_wants_more(search);) {
        if (!db_summons_of_device(visit->schedule->db, visit->devices[search->place].id, &summons,
                                  err))
            return false;
        if (!summons.unit_id)
            break;
        if (!docket_open(docket, summons.unit_id, err) || !docket_read_tasks(docket, err))
            return false;
        const bool takes_it = docket->batch->row.state == BATCH_RUNNING &&
                              standing_of(search->record) >= STANDING_ESTABLISHED &&
                              can_run(search, docket->batch, docket->lane) &&
                              visit_is_admitted(visit, &visit->host.origin);
        if (takes_it ? !search_take_summoned(search, err) : !witness_await(docket, err))
            return false;
        declined += !takes_it;
    }
    return true;
}

bool visit_lease_run(struct visit *visit, const struct device_request *wish, int place,
                     const struct record *record, struct error *err)
{
    const struct schedule *schedule = visit->schedule;
    struct search search = {visit, wish, record, place, 1, 1, .is_for_run = true};

    return record->rest_clock > schedule->now_clock ||
           bars_match(schedule->bars, schedule->bar_count, &visit->host, &wish->device) ||
           search_board(&search, err);
}

bool visit_lease(struct visit *visit, const struct device_request *wish, int place,
                 const struct record *record, bool *is_hungry, struct error *err)
{
    const struct load load = visit->loads[place];
    /* Whatever it asks for, it gets no more than it can finish well before the deadline. */
    const int64_t room_ms = GREATER(visit->schedule->policy.deadline_ms / 2 - load.estimate_ms, 0);
    struct search search = {visit,
                            wish,
                            record,
                            place,
                            LESSER(wish->want_ms, room_ms),
                            .want_tasks =
                                LESSER(wish->want_tasks, standing_allowance(record) - load.count)};
    const bool ok = (!visit->is_summoned || answer_summonses(&search, err)) &&
                    (!search_wants_more(&search) || search_board(&search, err));

    *is_hungry = search_wants_more(&search) && visit->loads[place].count == load.count;
    visit->reply->more |= visit->reply->lease_count == SYNC_MAX_LEASES;
    return ok;
}
