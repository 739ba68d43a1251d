/* A folder of a batch's output files, as UNIT/NAME. A file gets its name only once it has the hash
 * that its row gives; one that is there is kept if it has, and one that was cut is continued. */
#pragma once

#include <stdio.h>

#include "workunits/batch_view.h"
#include "workunits/unit_set.h"

/* Fill in the first part, and end with output_folder_free. */
struct output_folder {
    struct batch_view *view;
    const char *path;
    const struct app *npy_app; /* to save them as NAME.npy; or NULL */
    /* Hears of each file that is in place, if it is not NULL. Nor is `sha256`, but for a .npy. */
    bool (*note)(void *context, const char *name, const struct hash *sha256, struct error *err);
    void *context;

    int64_t file_count, size_bytes, replaced_count;
    struct meter meter;
    struct unit_set units;
    json_t *names; /* of the units' files, as keys */
};

/* `rows` is a saved listing of results. Call this once. */
bool output_folder_fetch(struct output_folder *folder, FILE *rows, struct error *err);
/* The same for events of the feed. A withdrawn result's files are removed, and those that the
 * server no longer has are passed over. */
bool output_folder_follow(struct output_folder *folder, FILE *events, struct error *err);
/* After the fetch: visits whatever else is in folders that are named as units are. */
void output_folder_each_stray(const struct output_folder *folder,
                              void (*visit)(void *context, const char *path), void *context);
void output_folder_free(struct output_folder *folder);
