/* One simulated volunteer: its speed, its comings and goings, and its honesty. */
#pragma once

#include "tests/sim/chance.h"
#include "tests/sim/project.h"

#define HOST_MOST_HELD 64
#define NEVER INT64_MAX

enum character {
    HONEST,
    FLAKY,
    IN_GANG,
};

/* What all hosts share. */
struct world {
    struct project project;
    struct chance chance;
    int64_t life_ms; /* about how long the work will last */
    /* What the gang knows of each unit. */
    struct secret {
        uint8_t held_count;
        bool has_report, has_lie;
    } * secrets;
    int64_t lie_count;
};

struct host {
    int64_t id, sync_number;
    enum character character;
    struct device device;
    double speed;
    int64_t next_ms;           /* when it next does anything, or NEVER */
    int64_t off_ms, retire_ms; /* when it next stops, and when for good */
    int64_t done_count;
    bool is_on;
    struct held {
        int64_t task, unit, run_ms, end_ms;
    } held[HOST_MOST_HELD]; /* in order of task */
    int held_count;
};

void host_start(struct host *host, struct world *world, enum character character);
/* Does what it does at `next_ms`, and moves that on. */
void host_step(struct host *host, struct world *world);
