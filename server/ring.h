/* A list that its members hold the links of, so that any can leave it in one step. Its head is no
 * member: that one's `newer` is the oldest, and its `older` the newest. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct ring {
    struct ring *older, *newer;
};

#define RING_OWNER(link, type, member) ((type *)((char *)(link)-offsetof(type, member)))

static inline void ring_start(struct ring *ring)
{
    ring->older = ring->newer = ring;
}

static inline void ring_leave(struct ring *member)
{
    member->older->newer = member->newer;
    member->newer->older = member->older;
    ring_start(member);
}

static inline void ring_join(struct ring *ring, struct ring *member)
{
    *member = (struct ring){ring->older, ring};
    member->older->newer = member->newer->older = member;
}

/* For a head, that it has no members; for a member, that it is in no ring. */
static inline bool ring_is_alone(const struct ring *ring)
{
    return ring->newer == ring;
}
