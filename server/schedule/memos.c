#include "server/schedule/memos.h"

#include <stdlib.h>
#include <string.h>

#define MEMO_SLOTS 65536
/* Room for a million devices. Pages that are never touched cost nothing. */
#define PACE_SLOTS (1 << 21)

struct memos {
    struct memo memos[MEMO_SLOTS];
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
    return memory_new(1, sizeof(struct memos));
}

void memos_free(struct memos *memos)
{
    free(memos);
}

void memos_forget(struct memos *memos)
{
    memset(memos->memos, 0, sizeof memos->memos);
}

struct memo_key memo_key(enum independence independence, const struct origin *origin,
                         int64_t lane_id)
{
    struct memo_key key = {lane_id, .account_id = origin->account_id};

    for (const char *at = origin->network; independence == INDEPENDENCE_NETWORK && *at; at++)
        key.network = mix(key.network, (unsigned char)*at);
    return key;
}

static size_t slot_of(struct memo_key key)
{
    return mix(mix(mix(key.network, (uint64_t)key.lane_id), (uint64_t)key.account_id),
               (uint64_t)key.device_id) %
           MEMO_SLOTS;
}

struct memo memos_get(const struct memos *memos, struct memo_key key, int64_t now_clock)
{
    const struct memo *memo = &memos->memos[slot_of(key)];
    const bool holds = memcmp(&memo->key, &key, sizeof key) == 0 &&
                       (!memo->revisit_clock || now_clock < memo->revisit_clock);

    return holds ? *memo : (struct memo){.key = key};
}

void memos_put(struct memos *memos, const struct memo *memo)
{
    memos->memos[slot_of(memo->key)] = *memo;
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
