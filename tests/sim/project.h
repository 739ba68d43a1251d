/* The server's own scheduler, on a database in memory, with no HTTP in between. */
#pragma once

#include "server/schedule/schedule.h"
#include "tests/sim/scenario.h"

struct project {
    struct schedule schedule;
    struct manifest *manifest;
    const struct scenario *scenario;
    int64_t unit_count, submitted_count, batch_count;
    int64_t withdrawn_count, caught_count, hold_count;
    bool has_job;
};

/* These end the program if anything fails. */
void project_open(struct project *project, const struct scenario *scenario, struct size size);
void project_close(struct project *project);
/* Adds an account with one host, and gives that host's id. */
int64_t project_join(struct project *project);
void project_set_time(struct project *project, int64_t now_ms);
void project_sync(struct project *project, int64_t host_id, const struct sync_request *request,
                  struct sync_reply *reply);
/* Does what has come due, and plays the submitter: who submits more as batches end, and resumes any
 * that is held. Says whether any work is left. */
bool project_tend(struct project *project);

/* Units are numbered from 0 across batches. */
int64_t project_unit_of(const struct project *project, const struct lease *lease);
uint64_t project_truth(int64_t unit);

struct reckoning {
    int64_t valid_count, wrong_count, task_count, summoned_count;
};

/* Reads every result back, and checks the database's invariants. */
struct reckoning project_reckon(struct project *project);
