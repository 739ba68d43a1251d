/* The variables of one instance of a module. Their first values may hold addresses, which differ in
 * every instance. So what goes into a checkpoint is never their bytes but the change in them:
 * their exclusive or with the first values. */
#pragma once

#include "agent/runner/backend.h"

struct variables {
    const struct backend *backend;
    struct stream *stream;
    const struct extent *list;
    int count;
    size_t size_bytes;           /* of a change */
    unsigned char *first_values; /* what each unit begins with */
};

/* Attaches the stream to an instance, and takes its first values as they were loaded. */
bool variables_open(struct variables *variables, const struct backend *backend,
                    struct stream *stream, struct error *err);
/* Makes a change a part of the first values, as the setup's is. */
void variables_rebase(struct variables *variables, const unsigned char *change);
bool variables_read_change(const struct variables *variables, unsigned char *change,
                           struct error *err);
/* Where in a change the 8 bytes at that address lie, or -1. */
int64_t variables_find_word(const struct variables *variables, uint64_t address);
/* Sets them to the first values with that change, which may be NULL for none. */
bool variables_write(const struct variables *variables, const unsigned char *change,
                     struct error *err);
