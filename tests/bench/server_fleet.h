/* Many hosts that take turns on some wires, in one thread. */
#pragma once

#include "tests/bench/server_host.h"
#include "tests/bench/server_wire.h"

struct fleet_options {
    const char *server_url, *certificate_path;
    enum wire_mode mode;
    int64_t host_count, first_host_id, host_id_step;
    int64_t wire_count;
    int64_t want_tasks;
    int64_t pause_ms; /* after each sync */
    /* A host parks when it gets nothing, and asks for no more once it has had work. */
    bool parks;
    struct host_habits habits;
};

/* Prints a tally for each byte on stdin. At its end, delivers the last reports and returns. */
bool fleet_run(const struct fleet_options *options, struct error *err);
