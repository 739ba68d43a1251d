/* Tasks, their uploaded files, and comparisons between their reports. */
#pragma once

#include "common/compare.h"
#include "common/protocol.h"
#include "db/fleet.h"

/* More than a unit can have that are leased, reported or errored: its reports, its witnesses,
 * and the stragglers that have been duplicated. */
#define UNIT_MAX_LIVE_TASKS 30
#define UNIT_KEPT_LEAVERS 8

enum task_state {
    TASK_LEASED,
    TASK_REPORTED,
    TASK_AGREED,
    TASK_DISAGREED,
    TASK_EXPIRED,
    TASK_RETURNED,
    TASK_ERRORED,
    TASK_CANCELLED,
    TASK_WITHDRAWN,
};

extern const char *const task_state_names[];

/* How far a device is trusted. These numbers are stored. */
enum standing {
    STANDING_NEW,
    STANDING_ESTABLISHED,
    STANDING_PROVEN,
    STANDING_REFEREE,
};

struct task_row {
    int64_t id, unit_id, host_id, device_id;
    struct origin origin;
    int64_t sync_number, leased_clock, deadline_clock;
    int64_t estimate_ms; /* the device time that its batch was charged when it was leased */
    enum task_state state;
    bool is_late; /* if it is leased, it no longer counts as on its way */
    bool is_summoned;
    enum standing standing;
    int suspicion; /* see standing_suspicion */
};

/* A task that counts toward its unit's fate. */
struct live_task {
    struct task_row row;
    uint64_t model; /* see db_model_key */
    bool is_on_gpu;
    int64_t seniority; /* its device's agreed reports; the holder fills this in if it matters */
    struct text outputs, message;
};

/* Start from {0}, and end with db_live_tasks_free. */
struct live_tasks {
    struct live_task tasks[UNIT_MAX_LIVE_TASKS];
    int count;
    /* The hosts of the latest of the unit's other tasks. */
    int64_t leavers[UNIT_KEPT_LEAVERS];
    int ended_count;
};

/* Equal for equal names. Each bit of its upper half depends on every letter. */
uint64_t db_model_key(const char *model);

bool db_task_add(struct db *db, const struct task_row *task, const struct device *device,
                 int64_t wall_ms, struct error *err);
bool db_task_get(struct db *db, int64_t id, struct task_row *task, struct error *err);
bool db_task_outputs(struct db *db, int64_t id, struct text *outputs, struct error *err);
/* How a host has fared with a unit. */
struct troubles {
    int64_t given_up_count; /* on this device, for a reason */
    int64_t lost_count;     /* on any of its devices, with none */
    int64_t latest_ms;
};

bool db_task_troubles(struct db *db, int64_t unit_id, int64_t host_id, int64_t device_id,
                      struct troubles *troubles, struct error *err);
/* The caller frees *tasks. */
bool db_tasks_leased_to(struct db *db, int64_t host_id, struct task_row **tasks, int *count,
                        struct error *err);
/* Those that are leased, reported or errored, oldest first. */
bool db_live_tasks(struct db *db, int64_t unit_id, struct live_tasks *live, struct error *err);
/* Those that are agreed, with only their rows. */
bool db_agreed_tasks(struct db *db, int64_t unit_id, struct live_tasks *agreed, struct error *err);
void db_live_tasks_free(struct live_tasks *live);

/* Each fails unless the task is still in the state that `task` has. `message` may be NULL. */
bool db_task_move(struct db *db, const struct task_row *task, enum task_state state,
                  const char *message, int64_t wall_ms, struct error *err);
bool db_task_mark_late(struct db *db, int64_t id, struct error *err);
bool db_task_report(struct db *db, const struct task_row *task, const struct text *outputs,
                    int64_t run_ms, int64_t wall_ms, struct error *err);

bool db_task_file_add(struct db *db, int64_t task_id, const char *name, const struct hash *sha256,
                      struct error *err);
bool db_task_file_get(struct db *db, int64_t task_id, const char *name, struct hash *sha256,
                      struct error *err);

struct pair {
    int64_t first_id, second_id;
};

/* Adds a pending comparison if there is none. `difference` has no text if the two agree. */
bool db_comparison_ask(struct db *db, struct pair pair, bool *is_pending,
                       struct difference *difference, struct error *err);
/* Moves to the next pending one. Start from {0}, which also marks the end. */
bool db_comparison_next(struct db *db, struct pair *pair, struct error *err);
bool db_comparison_decide(struct db *db, struct pair pair, const struct difference *difference,
                          struct error *err);
