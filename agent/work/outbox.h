/* Reports on disk, from when they are made until the server has given its final answer. Reports
 * that are ready together share one file, and so one sync: outbox/FIRST_TASK.json. It stays until
 * the last of them is answered; to send one again does no harm. Large outputs are outbox/TASK-NAME.
 */
#pragma once

#include "common/file.h"
#include "common/protocol.h"

#define OUTBOX_GROUP_REPORTS 128

/* One such file. */
struct saved_group {
    int64_t first_task;
    int unanswered;
};

/* With the name "", this is the prefix of all of a task's outputs. */
struct path outbox_output_path(const char *project_folder, int64_t task, const char *name);
bool outbox_prepare(const char *project_folder, struct error *err);
/* Syncs the outputs before the reports, so that a report on disk always has them. */
bool outbox_save(const char *project_folder, const struct report *const *reports, int count,
                 struct saved_group **group, struct error *err);
/* `group` is NULL if the report was never saved. It is freed with its last report. */
void outbox_remove(const char *project_folder, const struct report *report,
                   struct saved_group *group);
/* The same for a report that is to stay on disk. */
void outbox_forget(struct saved_group *group);

/* At the start: hands over each saved report, and removes what a crash left half made. */
typedef void report_taker(void *context, const struct report *report, struct saved_group *group);
void outbox_recover(const char *project_folder, report_taker *take, void *context);
/* Changes nothing. */
int outbox_count(const char *project_folder);
