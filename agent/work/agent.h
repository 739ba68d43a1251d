/* What the agent's threads share, all under one lock. A task passes from thread to thread:
 *
 *   sync -> UNFETCHED -> fetcher -> READY -> station -> UNSAVED -> saver -> UNSENT -> sync
 *                                                               uploader <- NEEDS_UPLOAD
 *
 * A thread that works on a task outside the lock marks it taken, and then it alone may change its
 * state or free it. So downloads, computing and uploads all go on at once. The owner's return waits
 * for this lock, so nothing slow is done under it. */
#pragma once

#include <pthread.h>

#include "agent/folder.h"
#include "agent/idle/device_policy.h"
#include "agent/idle/host_policy.h"
#include "agent/os/wake.h"
#include "agent/pauses.h"
#include "agent/work/blame.h"
#include "agent/work/fit.h"
#include "agent/work/tally.h"
#include "common/backoff.h"
#include "common/http.h"
#include "common/protocol.h"
#include "common/runner_client.h"
#include "common/trust.h"

#define FETCHERS 3
#define UPLOADERS 2
#define TASK_BUCKETS 509
/* Less work than this is not worth a write to disk, nor worth keeping a unit from other hosts. */
#define LEAST_WORK_MS 1000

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
    struct public_key signer;
    int users;
};

/* How far a task has got, and where that is kept. */
struct progress {
    struct store store;
    int64_t saved_ms; /* the work in its latest checkpoint that we know of; 0 if there is none */
    double fraction;
    int64_t began_ms;      /* when a runner was first seen at it; 0 while none is */
    double began_fraction; /* where that runner took it up */
    bool was_restored;     /* by that runner */
    int64_t parked_ms;     /* when it last left one */
    int64_t shelved_bytes; /* 0 if it has no checkpoint on disk */
    int64_t shelved_saved_ms;
    int64_t shelved_at_ms; /* when that was last tried, or else when it got its store */
    int beginnings;        /* counts the times that its checkpoints were dropped */
};

struct task {
    struct task *next, **place; /* in the agent's list: `place` points to this one */
    struct task *next_in_bucket;
    struct project *project;
    struct station *station; /* NULL for a report from before a restart */
    enum task_stage stage;
    bool is_taken, is_cancelled;
    bool is_run;             /* as the server says; these come first in the agent's list */
    bool is_paused;          /* its program is, and its station still has it */
    struct live *live;       /* see live.h */
    struct courier *courier; /* that has taken it, if one has */
    struct backoff backoff;  /* before its next fetch, upload or report */
    int64_t estimate_ms;
    struct progress progress;
    struct history history;

    char batch[NAME_BYTES];
    int64_t unit_number;
    struct hash bundle_id;
    int64_t values_bytes;
    json_t *values;                /* unchecked, until there is a bundle to check them against */
    struct trusted_bundle *bundle; /* from then on, */
    struct unit *unit;             /* with these */
    struct hash awaited_file;      /* that another fetcher was downloading */
    int fetch_failures;            /* that the network does not explain */
    bool must_rehash;              /* a cached file was found damaged */
    int64_t claimed_bytes;         /* of the disk's quota, as if it shared no file */

    struct report report;      /* report.task is its id, and report.outputs is its own */
    struct saved_group *saved; /* the file that holds that, if one does */
};

/* A bundle that a device has had trouble with, and does not ask for until later. */
struct refusal {
    struct hash bundle_id;
    struct backoff backoff;
};

enum leaving {
    LEAVING_NOT,
    LEAVING_ASKED,  /* the runner is finishing its slices */
    LEAVING_SAVING, /* it has let go of the device's time, but not yet of its memory */
    LEAVING_KILLED,
};

/* What a device has learnt of running one bundle's units side by side. */
struct sharing {
    struct hash bundle_id;
    int room, width;
    int64_t largest_bytes; /* of a unit */
};

/* A device, the thread that keeps it busy, and for a GPU the thread that watches it. */
struct station {
    struct agent *agent;
    struct device_sample sample;
    struct finding findings[DEVICE_SOURCES];
    const struct finding *verdict; /* that keeps it from working, or NULL */
    int64_t blocked_ms;            /* since when one has */
    struct backoff trouble_backoff;
    bool must_test, wants_device;
    bool lacks_memory; /* for a task that has begun */

    struct wake wake, lookout_wake;
    pthread_t thread, lookout;
    struct runner *runner; /* while there is one: only for runner_signal */
    pid_t runner_pid, watcher_pid;
    bool has_program;   /* the runner is a program's */
    bool must_be_alone; /* for a program that is timed, so the GPU is watched even with --always */
    enum leaving leaving;
    int64_t kill_at_ms;
    const struct task *running; /* the oldest, of */
    int running_count;
    struct sharing sharing;
    struct lengths lengths;

    struct refusal refusals[SYNC_MAX_REFUSED];
    char problem[MESSAGE_BYTES];
};

/* A thread with its own connection to a project. */
struct courier {
    struct project *project;
    struct http *http;
    pthread_t thread;
    int64_t moved_bytes;      /* by its connection, before its present task */
    struct hash claimed_file; /* that a fetcher is downloading; otherwise zeros */
};

struct project {
    struct agent *agent;
    struct membership membership;
    struct path folder;
    struct courier syncer, listener, fetchers[FETCHERS], uploaders[UPLOADERS];
    pthread_cond_t to_fetch, to_upload;
    struct trust trust;
    bool is_behind; /* the server has a trust file that is not safely here */
    bool is_trust_unread, has_sought_trust;
    char trust_problem[MESSAGE_BYTES]; /* why nothing may run, or empty */
    struct trusted_bundle *bundles;
    int64_t values_bytes;               /* roughly the memory that its tasks' values take */
    struct task *buckets[TASK_BUCKETS]; /* its tasks, by id */
    bool is_stopping;
    bool is_leaving; /* for good */

    bool must_sync;
    int64_t sync_number, generation, synced_ms, reported_ms, renew_ms;
    struct backoff backoff;
    int64_t transfers_at_ms;        /* the server has asked that none begin before this */
    bool is_dry[HOST_MAX_DEVICES];  /* the server had nothing for that station, and will say when */
    double turns[HOST_MAX_DEVICES]; /* the time that it has had there, over its share */
    bool has_offered_run[HOST_MAX_DEVICES]; /* in the latest sync */
    int64_t programs_checked_ms;            /* whether they can be confined; or 0 */
    char programs_problem[MESSAGE_BYTES];
    int64_t delivered_count; /* since the agent started */
    struct tally tally, saved_tally;
    bool has_credit; /* these three are the server's word, and only for showing */
    double credit;
    char notice[MESSAGE_BYTES];
    char problem[MESSAGE_BYTES];
};

/* See terms.h. A time of 0 is none. */
struct terms {
    int64_t stop_at_ms, end_at_ms; /* for computing, and for delivering */
    int64_t workless_ms;           /* how long to go without work */
    bool is_job;                   /* no later run will take up what this one has begun */
    bool is_last;                  /* nor its reports, since the folder goes */
    struct error failure;          /* if there was no work because none could be done */
    struct error outage; /* at a job's time limit; a failure unless a report gets through */
};

struct agent {
    const char *folder;
    struct terms terms;
    int cpu_threads_flag; /* -1 unless --cpu overrides the setting */
    struct throttle download, upload;
    struct wake warden_wake, surveyor_wake, scout_wake, keeper_wake;

    pthread_mutex_t lock;
    pthread_cond_t changed, to_save;
    struct agent_settings settings;
    char settings_problem[MESSAGE_BYTES];
    int settings_version; /* counts their changes */
    struct pauses pauses;
    struct host_sample host;
    struct finding findings[HOST_SOURCES];
    struct logind *logind;

    struct station stations[HOST_MAX_DEVICES]; /* they are only ever added */
    int station_count;
    struct error no_gpu;
    bool has_scouted, must_scout;

    struct project *projects[AGENT_MAX_PROJECTS];
    int project_count;
    struct task *tasks, **tasks_end; /* oldest first; the second is unset while there are none */
    int64_t programs_cpu_ms;         /* what they have taken, beyond what usage_own_cpu_ms shows */
    int64_t claimed_bytes;
    int64_t slack_bytes; /* what may be downloaded before spare files must be looked at again */
    bool must_trim;
    bool is_suspended; /* by the terminal, or about to be */
    bool is_stopping;
    bool is_quiet;  /* no runner is left, so no more checkpoints can come */
    bool is_silent; /* nor any more reports */
};

void agent_lock(struct agent *agent);
void agent_unlock(struct agent *agent);

/* All of the rest need the lock. */
void agent_notify(struct agent *agent);
/* Until a change, or that time (INT64_MAX for none). */
void agent_wait(struct agent *agent, int64_t until_ms);
/* Lets go of the lock until woken, or until that time. */
void agent_doze(struct agent *agent, const struct wake *wake, int64_t until_ms);
struct backoff agent_back_off(struct backoff before, int64_t longest_ms);
int agent_cpu_threads(const struct agent *agent);
void agent_tell_servers(struct agent *agent);

bool project_may_use(const struct project *project, const struct station *station);
/* Whether they are allowed, and the system has been seen to confine them. */
bool project_takes_programs(const struct project *project);
/* Keeps a problem for `status`, and logs it if it is new. NULL clears it. */
void project_note_problem(struct project *project, const struct error *problem);
/* When the latest reply's Retry-After ends, within a limit; now, if it had none. Needs no lock. */
int64_t project_retry_at_ms(const struct http *http);

int station_place(const struct station *station);
/* Its device, with the processor that a program would run on. */
struct device station_offer(const struct station *station);
/* Whether others' use of the GPU is ignored. */
bool station_is_always(const struct station *station);
/* Tells the lookout whether the device is wanted. Returns whether it is, but must first be watched.
 */
bool station_awaits_watch(struct station *station, bool wants_device);
/* Its model, with its number in `status` where there are several GPUs. */
struct word station_title(const struct station *station);
/* NULL if there is none. */
struct station *station_find(struct agent *agent, const char *device_id);
/* Keeps a problem for `status`. Returns whether it is new. */
bool station_note_problem(struct station *station, const char *problem);
/* Servers that had nothing for the device may have something now. */
void station_ask_again(struct station *station);
/* The device will not ask for the bundle for a while: longer each time, until it is forgiven. */
void station_refuse(struct station *station, const struct hash *bundle_id, int64_t longest_ms);
void station_forgive(struct station *station, const struct hash *bundle_id);
