/* Gathers the bytes that a runner sends for one unit into its outputs: the small ones in memory,
 * the large ones in files. It takes exactly as many bytes as the unit's buffers hold. A bounded
 * output comes after its size, which is 8 bytes in a piece of their own. */
#pragma once

#include "common/file.h"
#include "common/outputs.h"

struct collector {
    const struct app *app;
    const struct unit *unit;
    char *prefix; /* a file's path is this and its buffer's name */
    int current;  /* the output being received */
    int64_t received_bytes;
    int64_t told_bytes; /* its size if it is bounded, or -1 until that has come */
    int fd;
    struct hasher hasher;
    struct text small;
    struct text packed; /* the outputs so far: see outputs_pack */
};

void collector_start(struct collector *collector, const struct app *app, const struct unit *unit,
                     const char *prefix);
bool collector_add(struct collector *collector, const void *bytes, size_t size, struct error *err);
/* Fails unless everything has come. The files are then closed, but not yet synced. */
bool collector_finish(struct collector *collector, struct error *err);
/* Removes no file. */
void collector_free(struct collector *collector);
