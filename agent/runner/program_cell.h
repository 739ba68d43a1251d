/* The cell: the namespaces that a program runs in, as seen from outside. Its first process is ours
 * (program_init.h), and when that ends the kernel ends all the others. There is one to a runner. */
#pragma once

#include "common/program_client.h"

struct cell {
    pid_t pid;   /* of the first process; 0 once all have gone */
    int channel; /* to it */
    int proc_fd, scratch_fd;
    int printed_fds[2]; /* stdout and stderr, to read without waiting */
};

/* Returns once the program runs; a job with no files runs nothing. From here on, SIGTERM closes the
 * cell and ends this process. Must come while there is one thread. */
bool cell_open(struct cell *cell, const struct program_job *job, struct error *err);
/* Kills all that is in it, and waits for that. The descriptors stay. */
void cell_close(struct cell *cell);
/* Takes a packet from the first process. Its failure, or its end, is an error. */
bool cell_hear(struct cell *cell, struct packet *packet, struct error *err);
