/* The devices that have lately asked for work, in a size that does not grow with the fleet. An
 * account has one place for its GPUs and one for its CPUs, however many it has and however often
 * they call: so it cannot raise its odds of being drawn. Any of it may be forgotten. */
#pragma once

#include "db/fleet.h"
#include "db/tasks.h"
#include "server/schedule/dice.h"

enum roll_name {
    ROLL_WITNESSES, /* established devices */
    ROLL_REFEREES,
    ROLL_MODELS, /* a few accounts' devices of each model, of any standing */
    ROLL_COUNT,
};

struct candidate {
    int64_t device_id;
    struct host_row host;
    struct device device;
    uint64_t model;   /* see db_model_key */
    uint64_t refused; /* see roster_bundle_bit */
    enum standing standing;
    int64_t until_clock; /* it is presumed gone after this */
    int64_t due_clock;   /* when it should have run all that it has been summoned to */
};

struct roster;

struct roster *roster_new(void);
void roster_free(struct roster *roster);
/* A bit that stands for a bundle, and for some others too. */
uint64_t roster_bundle_bit(const struct hash *bundle);

/* For a device that asks for work. Its `due_clock` is only lowered. */
void roster_enlist(struct roster *roster, const struct candidate *candidate, int64_t now_clock);
/* For one that is busy: it stays, if it is there. */
void roster_renew(struct roster *roster, const struct candidate *candidate);
/* Until it next asks for work. Says whether it could have been a witness. */
bool roster_dismiss(struct roster *roster, int64_t device_id, int64_t account_id);

typedef bool candidate_test(const void *context, const struct candidate *candidate);
/* One that passes, at random; or NULL, if a few hundred do not. */
struct candidate *roster_draw(struct roster *roster, enum roll_name name, struct dice *dice,
                              int64_t now_clock, candidate_test *passes, const void *context);
