/* Reports on disk, from when they are made until the server has given its final answer. A report
 * is outbox/TASK.json, and its large outputs are outbox/TASK-NAME. */
#pragma once

#include "common/file.h"
#include "common/protocol.h"

/* With the name "", this is the prefix of all of a task's outputs. */
struct path outbox_output_path(const char *project_folder, int64_t task, const char *name);
bool outbox_prepare(const char *project_folder, struct error *err);
/* Syncs the outputs before the report, so that a report on disk always has them. */
bool outbox_save(const char *project_folder, const struct report *report, struct error *err);
void outbox_remove(const char *project_folder, const struct report *report);
/* At the start: hands over each saved report, and removes what a crash left half made. */
void outbox_recover(const char *project_folder,
                    void (*take)(void *context, const struct report *report), void *context);
int outbox_count(const char *project_folder);
