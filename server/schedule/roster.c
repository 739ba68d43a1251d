#include "server/schedule/roster.h"

#include <stdlib.h>

#define SLOTS 8192
#define ACCOUNTS_A_MODEL 4
#define RANDOM_LOOKS 8
#define MOST_LOOKS 512

struct roll {
    struct candidate slots[SLOTS];
    bool is_listed[SLOTS];
    uint16_t list[SLOTS]; /* of the slots that are in use, and of some that lately were */
    int count;
};

/* Pages that are never touched cost nothing. */
struct roster {
    struct roll rolls[ROLL_COUNT];
};

struct roster *roster_new(void)
{
    return memory_new(1, sizeof(struct roster));
}

void roster_free(struct roster *roster)
{
    free(roster);
}

uint64_t roster_bundle_bit(const struct hash *bundle)
{
    return UINT64_C(1) << bundle->bytes[0] % 64;
}

static size_t account_slot(int64_t account_id, bool is_gpu)
{
    return (size_t)(2 * account_id + is_gpu) % SLOTS;
}

/* Of its model's slots: the one that its account has, or else the one that runs out first. */
static size_t model_slot(const struct roll *roll, const struct candidate *candidate)
{
    const size_t first = (candidate->model >> 32) * ACCOUNTS_A_MODEL % SLOTS;
    size_t best = first;

    for (size_t slot = first; slot < first + ACCOUNTS_A_MODEL; slot++) {
        if (roll->slots[slot].host.origin.account_id == candidate->host.origin.account_id)
            return slot;
        best = roll->slots[slot].until_clock < roll->slots[best].until_clock ? slot : best;
    }
    return best;
}

static size_t slot_of(const struct roster *roster, enum roll_name name,
                      const struct candidate *candidate)
{
    if (name == ROLL_MODELS)
        return model_slot(&roster->rolls[name], candidate);
    return name == ROLL_REFEREES ? (size_t)candidate->device_id % SLOTS
                                 : account_slot(candidate->host.origin.account_id,
                                                candidate->device.kind == DEVICE_CUDA);
}

static void enlist(struct roll *roll, size_t slot, const struct candidate *candidate,
                   int64_t now_clock)
{
    struct candidate *holder = &roll->slots[slot];
    const bool is_same = holder->device_id == candidate->device_id;
    const int64_t due_clock = is_same ? holder->due_clock : 0;

    /* Of an account's devices, the one with most memory can check most. */
    if (!is_same && now_clock < holder->until_clock &&
        (holder->host.origin.account_id != candidate->host.origin.account_id ||
         holder->device.memory_bytes >= candidate->device.memory_bytes))
        return;
    *holder = *candidate;
    holder->due_clock = LESSER(due_clock, candidate->due_clock);
    if (!roll->is_listed[slot])
        roll->list[roll->count++] = (uint16_t)slot;
    roll->is_listed[slot] = true;
}

static bool keep_until(struct candidate *holder, int64_t device_id, int64_t until_clock)
{
    const bool is_there = holder->device_id == device_id && holder->until_clock;

    if (is_there)
        holder->until_clock = until_clock;
    return is_there;
}

void roster_enlist(struct roster *roster, const struct candidate *candidate, int64_t now_clock)
{
    static const enum standing least[] = {[ROLL_WITNESSES] = STANDING_ESTABLISHED,
                                          [ROLL_REFEREES] = STANDING_REFEREE,
                                          [ROLL_MODELS] = STANDING_NEW};

    for (int name = 0; name < ROLL_COUNT; name++) {
        struct roll *roll = &roster->rolls[name];
        const size_t slot = slot_of(roster, name, candidate);

        if (candidate->standing >= least[name])
            enlist(roll, slot, candidate, now_clock);
        else
            keep_until(&roll->slots[slot], candidate->device_id, 0);
    }
}

void roster_renew(struct roster *roster, const struct candidate *candidate)
{
    for (int name = 0; name < ROLL_COUNT; name++)
        keep_until(&roster->rolls[name].slots[slot_of(roster, name, candidate)],
                   candidate->device_id, candidate->until_clock);
}

bool roster_dismiss(struct roster *roster, int64_t device_id, int64_t account_id)
{
    struct candidate *witnesses = roster->rolls[ROLL_WITNESSES].slots;
    bool was_there =
        keep_until(&roster->rolls[ROLL_REFEREES].slots[device_id % SLOTS], device_id, 0);

    for (int is_gpu = 0; is_gpu < 2; is_gpu++)
        was_there |= keep_until(&witnesses[account_slot(account_id, is_gpu)], device_id, 0);
    return was_there;
}

struct candidate *roster_draw(struct roster *roster, enum roll_name name, struct dice *dice,
                              int64_t now_clock, candidate_test *passes, const void *context)
{
    struct roll *roll = &roster->rolls[name];
    const int random_looks = name == ROLL_MODELS ? 1 : RANDOM_LOOKS;
    int place = 0;

    /* A walk would favour those that follow many that fail, so it is the last resort. */
    for (int looks = 0; roll->count && looks < random_looks + LESSER(roll->count, MOST_LOOKS);) {
        place = looks < random_looks ? (int)dice_below(dice, (uint64_t)roll->count)
                                     : (place + 1) % roll->count;
        struct candidate *candidate = &roll->slots[roll->list[place]];

        if (now_clock >= candidate->until_clock) {
            roll->is_listed[roll->list[place]] = false;
            roll->list[place--] = roll->list[--roll->count];
        } else if (passes(context, candidate)) {
            return candidate;
        } else {
            looks++;
        }
    }
    return NULL;
}
