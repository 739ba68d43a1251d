/* A unit on a stand-in device, which runs no kernel but requires every address that it is given to
 * lie within one buffer. There is one machine at a time. */
#pragma once

#include "agent/runner/execution.h"
#include "agent/runner/variables.h"

/* A larger buffer has addresses but no memory, and reads as zeros. */
#define MACHINE_KEPT_BYTES (64 * KIB)

struct machine {
    struct workspace space;
    struct execution run;
    struct variables variables;
    int slices_left;
};

/* For steps [first, end). Machines of different generations have different addresses. */
void machine_start(struct machine *machine, const struct manifest *manifest,
                   const struct unit *unit, int first, int end, int generation);
/* Runs for about that many slices, and checks each place at which it pauses. False if the unit
 * failed. */
bool machine_run(struct machine *machine, int slices);
/* Of those buffers, each by its name, and of the variables. */
struct hash machine_digest(const struct machine *machine, uint64_t buffers);
void machine_stop(struct machine *machine);
/* The machine runs only what needs no more than MACHINE_KEPT_BYTES of these. */
int64_t machine_variable_bytes(const struct manifest *manifest);
