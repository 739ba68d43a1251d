#include "server/schedule/turns.h"

#include <math.h>

/* A newcomer is served first for at most this long. */
#define HALF_LIFE_MS 600000.0
#define FADE_EVERY_MS 1000

void turns_charge(struct batch *batch, int64_t device_ms)
{
    batch->used_ms = fmax(batch->used_ms + (double)device_ms, 0);
    batch->share->used_ms = fmax(batch->share->used_ms + (double)device_ms, 0);
}

void turns_pass_time(struct board *board, int64_t now_clock)
{
    if (now_clock - board->faded_clock < FADE_EVERY_MS)
        return;
    const double kept = exp2((double)(board->faded_clock - now_clock) / HALF_LIFE_MS);

    board->faded_clock = now_clock;
    for (int i = 0; i < board->count; i++)
        board->batches[i]->used_ms *= kept;
    for (struct share *share = board->shares; share; share = share->next)
        share->used_ms *= kept;
}

static bool comes_before(const struct batch *a, const struct batch *b)
{
    if (a->share != b->share)
        return a->share->used_ms != b->share->used_ms ? a->share->used_ms < b->share->used_ms
                                                      : a->share->account_id < b->share->account_id;
    if (a->row.priority != b->row.priority)
        return a->row.priority > b->row.priority;
    return a->used_ms != b->used_ms ? a->used_ms < b->used_ms : a->row.id < b->row.id;
}

/* A binary heap, since most syncs take only the first. */
void turns_add(struct turns *turns, struct batch *batch)
{
    int place = turns->count;

    turns->batches = memory_grow(turns->batches, turns->count++, sizeof(struct batch *));
    for (; place > 0 && comes_before(batch, turns->batches[(place - 1) / 2]);
         place = (place - 1) / 2)
        turns->batches[place] = turns->batches[(place - 1) / 2];
    turns->batches[place] = batch;
}

struct batch *turns_take(struct turns *turns)
{
    if (turns->count == 0)
        return NULL;
    struct batch **heap = turns->batches, *first = heap[0], *last = heap[--turns->count];
    int place = 0;

    for (int child; (child = 2 * place + 1) < turns->count; place = child) {
        child += child + 1 < turns->count && comes_before(heap[child + 1], heap[child]);
        if (!comes_before(heap[child], last))
            break;
        heap[place] = heap[child];
    }
    heap[place] = last;
    return first;
}
