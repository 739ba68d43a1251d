/* A project on a real database, with scripted hosts, in simulated time. Each test that uses it ends
 * with a check of the database's invariants. */
#pragma once

#include "db/query.h"
#include "server/schedule/control.h"
#include "server/schedule/submission.h"
#include "tests/unit/support.h"

#define LEASE_MS INT64_C(1000)
#define DEADLINE_MS INT64_C(10000)
#define STRAGGLER_MS INT64_C(2000)
#define HOSTS 6
#define MOST_HELD 64

/* Each has an account of its own, whose id is its own. */
struct host {
    int64_t id, number, held[MOST_HELD];
    int held_count, wants;
    bool reports; /* on held[0] */
    enum outcome outcome;
    bool is_wrong;     /* in its own way */
    double value;      /* what it reports beside that */
    const char *model; /* of its GPU, or NULL if it has a CPU */
    int64_t run_ms, want_ms, memory_bytes;
    struct sync_reply reply;
};

struct fixture {
    struct schedule schedule;
    struct manifest *manifest;
    struct host hosts[HOSTS];
};

extern struct error err;

int set_up_project(void **state);
int tear_down_project(void **state);
#define WITH_PROJECT(test) cmocka_unit_test_setup_teardown(test, set_up_project, tear_down_project)

/* Fails the test unless `ok`. */
void end_change(struct fixture *f, bool ok);

/* Fills a hidden batch, and returns its id. The first `large` units need about 10 GB. */
int64_t fill(struct fixture *f, struct batch_row batch, int large, int unit_count);
struct opening submit_as(struct fixture *f, struct batch_row batch, int large, int unit_count);
/* A batch called b, with no trial. */
void submit(struct fixture *f, int quorum, int large, int unit_count);
bool try_control(struct fixture *f, const char *name, enum control_action action);
void control(struct fixture *f, enum control_action action);
struct batch_row batch_named(const struct fixture *f, const char *name);

bool try_sync(struct schedule *schedule, const struct manifest *manifest, struct host *host,
              struct error *failure);
/* Returns how many tasks it was given. */
int sync_host(struct fixture *f, struct host *host, int wants, bool reports);
/* Runs one task after another, until there are none. Returns how many it ran. */
int work_until_dry(struct fixture *f, struct host *host);
/* Also does all that has come due. */
void pass_time(struct fixture *f, int64_t duration_ms);
/* The same, while every host that holds a task keeps its lease alive. */
void pass_time_holding(struct fixture *f, int64_t duration_ms);
int64_t count(const struct fixture *f, const char *sql);
void check_invariants(const struct fixture *f);
