#include "server/schedule/memos.h"

#include <stdlib.h>
#include <string.h>

/* A memo may be in any way of its set. Two that pushed each other out for ever would spend every
 * sync's budget on passing over the same units. */
#define MEMO_SETS 32768
#define MEMO_WAYS 8
/* Room for a million devices. Pages that are never touched cost nothing. */
#define PACE_SLOTS (1 << 21)

struct memos {
    struct memo (*sets)[MEMO_WAYS];
    uint64_t dice;
    struct pace {
        uint32_t tag, run_ms;
    } paces[PACE_SLOTS];
};

static uint64_t mix(uint64_t hash, uint64_t more)
{
    hash = (hash ^ more) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

struct memos *memos_new(void)
{
    struct memos *memos = memory_new(1, sizeof *memos);

    memos_forget(memos);
    return memos;
}

void memos_free(struct memos *memos)
{
    if (memos)
        free(memos->sets);
    free(memos);
}

void memos_forget(struct memos *memos)
{
    free(memos->sets);
    memos->sets = memory_new(MEMO_SETS, sizeof *memos->sets);
}

struct memo_key memo_key(enum independence independence, const struct origin *origin,
                         int64_t lane_id)
{
    struct memo_key key = {lane_id, .account_id = origin->account_id};

    for (const char *at = origin->network; independence == INDEPENDENCE_NETWORK && *at; at++)
        key.network = mix(key.network, (unsigned char)*at);
    return key;
}

static struct memo *set_of(const struct memos *memos, struct memo_key key)
{
    return memos->sets[mix(mix(mix(key.network, (uint64_t)key.lane_id), (uint64_t)key.account_id),
                           (uint64_t)key.device_id) %
                       MEMO_SETS];
}

/* The way that has the key, or else the first that is empty, or else MEMO_WAYS. */
static int way_of(const struct memo *set, struct memo_key key)
{
    int way = 0;

    while (way < MEMO_WAYS && set[way].key.lane_id && memcmp(&set[way].key, &key, sizeof key) != 0)
        way++;
    return way;
}

struct memo memos_get(const struct memos *memos, struct memo_key key, int64_t now_clock)
{
    const struct memo *set = set_of(memos, key);
    const int way = way_of(set, key);
    const bool holds = way < MEMO_WAYS && set[way].key.lane_id &&
                       (!set[way].revisit_clock || now_clock < set[way].revisit_clock);

    return holds ? set[way] : (struct memo){.key = key};
}

void memos_put(struct memos *memos, const struct memo *memo)
{
    struct memo *set = set_of(memos, memo->key);
    const int way = way_of(set, memo->key);

    set[way < MEMO_WAYS ? (size_t)way : mix(0, ++memos->dice) % MEMO_WAYS] = *memo;
}

/* One lane's devices lie side by side, so that they do not push each other out. */
static uint64_t pace_place(int64_t device_id, int64_t lane_id)
{
    return mix(0, (uint64_t)lane_id) + (uint64_t)device_id;
}

int64_t memos_pace_ms(const struct memos *memos, int64_t device_id, int64_t lane_id)
{
    const uint64_t place = pace_place(device_id, lane_id);
    const struct pace *pace = &memos->paces[place % PACE_SLOTS];

    return pace->tag == (uint32_t)(place / PACE_SLOTS) ? pace->run_ms : 0;
}

void memos_set_pace(struct memos *memos, int64_t device_id, int64_t lane_id, int64_t run_ms)
{
    const uint64_t place = pace_place(device_id, lane_id);

    memos->paces[place % PACE_SLOTS] =
        (struct pace){(uint32_t)(place / PACE_SLOTS), (uint32_t)LESSER(run_ms, UINT32_MAX)};
}
