/* What the agent's threads share, all under one lock. A task passes from thread to thread:
 *
 *   sync -> UNFETCHED -> fetcher -> READY -> station -> UNSAVED -> saver -> UNSENT -> sync
 *                                                               uploader <- NEEDS_UPLOAD
 *
 * A thread that works on a task outside the lock marks it taken, and then it alone may change its
 * state or free it. So downloads, computing and uploads all go on at once. */
#pragma once

#include <pthread.h>

#include "agent/folder.h"
#include "agent/os/wake.h"
#include "common/backoff.h"
#include "common/http.h"
#include "common/protocol.h"
#include "common/runner_client.h"

#define FETCHERS 3
#define UPLOADERS 2

enum task_stage {
    STAGE_UNFETCHED,
    STAGE_READY,
    STAGE_UNSAVED,
    STAGE_UNSENT,
    STAGE_NEEDS_UPLOAD,
};

/* A manifest whose signature has been checked. It lasts while any task uses it. */
struct trusted_bundle {
    struct trusted_bundle *next;
    struct manifest *manifest;
    struct text text;
    int users;
};

struct task {
    struct task *next;
    struct project *project;
    struct station *station; /* NULL for a report from before a restart */
    enum task_stage stage;
    bool is_taken, is_cancelled;
    struct courier *courier; /* that has taken it, if one has */
    struct backoff backoff;  /* before its next fetch, upload or report */

    char batch[NAME_BYTES];
    int64_t unit_number, estimate_ms;
    struct hash bundle_id;
    json_t *values;                /* unchecked, until there is a bundle to check them against */
    struct trusted_bundle *bundle; /* from then on, */
    struct unit *unit;             /* with these */
    struct hash awaited_file;      /* that another fetcher was downloading */
    int fetch_failures;            /* that the network does not explain */
    bool must_rehash;              /* a cached file was found damaged */

    struct report report;      /* report.task is its id, and report.outputs is its own */
    struct saved_group *saved; /* the file that holds that, if one does */
};

/* A bundle that a device has had trouble with, and does not ask for until later. */
struct refusal {
    struct hash bundle_id;
    struct backoff backoff;
};

/* A device, and the thread that keeps it busy. */
struct station {
    struct agent *agent;
    struct runner_options options;
    struct wake wake;
    pthread_t thread;
    const struct task *running;
    int64_t began_ms;
    double fraction;
    struct refusal refusals[SYNC_MAX_REFUSED];
    char problem[MESSAGE_BYTES];
};

/* A thread with its own connection to a project. */
struct courier {
    struct project *project;
    struct http *http;
    pthread_t thread;
    struct hash claimed_file; /* that a fetcher is downloading; otherwise zeros */
};

struct project {
    struct agent *agent;
    struct membership membership;
    struct path folder;
    struct courier syncer, listener, fetchers[FETCHERS], uploaders[UPLOADERS];
    struct trusted_bundle *bundles;

    bool must_sync;
    int64_t sync_number, generation, synced_ms, renew_ms;
    struct backoff backoff;
    bool is_dry[HOST_MAX_DEVICES]; /* the server had nothing for that station, and will say when */
    int64_t delivered_count, trimmed_ms;
    char problem[MESSAGE_BYTES];
};

struct agent {
    const char *folder;
    struct agent_settings settings;
    struct error no_gpu;
    struct station stations[HOST_MAX_DEVICES];
    int station_count;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct project *projects[AGENT_MAX_PROJECTS];
    int project_count;
    struct task *tasks; /* oldest first */
    bool is_stopping;
    bool is_quiet; /* no more reports can come */
};

void agent_lock(struct agent *agent);
void agent_unlock(struct agent *agent);

/* All of the rest need the lock. */
void agent_notify(struct agent *agent);
/* Until a change, or that time (INT64_MAX for none). */
void agent_wait(struct agent *agent, int64_t until_ms);
struct backoff agent_back_off(struct backoff before, int64_t longest_ms);

struct task *task_add(struct project *project, int64_t id);
struct task *task_find(const struct project *project, int64_t id);
/* Waits for a task at that stage that `suits` (which may be NULL), and marks it taken. Returns NULL
 * once the agent is stopping. */
struct task *task_await(struct courier *courier, enum task_stage stage,
                        bool (*suits)(const struct task *task));
/* Gives up a task that was taken, or frees it if it has been cancelled meanwhile. */
void task_pass_on(struct task *task, enum task_stage stage);
/* Passes it on with a report of the failure: errored for ERR_UNIT, and otherwise returned. Then
 * the device also refuses that bundle for a while. */
void task_fail(struct task *task, const struct error *failure);
void task_cancel(struct task *task);
void task_free(struct task *task);

bool project_may_use(const struct project *project, const struct station *station);
/* Keeps a problem for `status`, and logs it if it is new. NULL clears it. */
void project_note_problem(struct project *project, const struct error *problem);
/* The device will not ask for the bundle for a while: longer each time, until it is forgiven. */
void station_refuse(struct station *station, const struct hash *bundle_id, int64_t longest_ms);
void station_forgive(struct station *station, const struct hash *bundle_id);
