/* What has been learned of who can take what from each lane, and how fast. It only saves work, so
 * any of it may be forgotten at any time. */
#pragma once

#include "server/validate/quorum.h"

struct memo_key {
    int64_t lane_id, account_id;
    uint64_t network;  /* a hash, or 0 where networks do not matter */
    int64_t device_id; /* or 0, for what holds for all devices of that account and network */
};

/* The begun units up to `passed_position` are not for the key's devices. */
struct memo {
    struct memo_key key;
    int64_t passed_position;
    int64_t revisit_clock; /* when one of those may be, or 0 */
};

struct memos;

struct memos *memos_new(void);
void memos_free(struct memos *memos);
/* Forgets the positions, which an undone change may have made wrong. */
void memos_forget(struct memos *memos);

struct memo_key memo_key(enum independence independence, const struct origin *origin,
                         int64_t lane_id);
/* One with no position, if there is none or it is due for a revisit. */
struct memo memos_get(const struct memos *memos, struct memo_key key, int64_t now_clock);
void memos_put(struct memos *memos, const struct memo *memo);

/* What a task of the lane takes the device, or 0. */
int64_t memos_pace_ms(const struct memos *memos, int64_t device_id, int64_t lane_id);
void memos_set_pace(struct memos *memos, int64_t device_id, int64_t lane_id, int64_t run_ms);
