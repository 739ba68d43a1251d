/* Runs one unchanged executable, confined, through "lull-runner program". docs/confinement.md says
 * what it can reach. It sees its own files in /app, and runs in /scratch: a folder in memory that
 * goes when it does, so it leaves nothing on the disk but the outputs that were asked for. */
#pragma once

#include "common/runner_process.h"

#define PROGRAM_MOST_FILES 256  /* of its own; and as many inputs, and as many outputs */
#define PROGRAM_MOST_WORDS 1024 /* arguments; and as many variables */
#define PROGRAM_NAME_BYTES 256
#define PROGRAM_JOB_BYTES MIB /* all of a job's names, paths, arguments and variables */
#define PROGRAM_MOST_SCRATCH_FILES 16384

struct program_file {
    const char *name;  /* as the program sees it: see program_is_path */
    const char *path;  /* on this machine */
    int64_t max_bytes; /* for an output */
};

/* Each but pause_bytes and reserve_bytes must be above 0. */
struct program_limits {
    int64_t memory_bytes;  /* the host's memory, for all its processes together */
    int64_t pause_bytes;   /* more of it while paused, for what was on the GPU */
    int64_t reserve_bytes; /* it is lost when the host has less than this left; 0 for 256 MiB */
    int64_t scratch_bytes; /* all that it writes; this too is the host's memory */
    int64_t printed_bytes; /* stdout and stderr together */
    int64_t time_ms;       /* not counting pauses */
    int64_t threads;       /* in all its processes together; the driver takes about 8 */
};

struct program_job {
    const char *device_id; /* a GPU's, or CPU_DEVICE_ID for none */
    /* The first is the executable. Libraries are looked for in /app and /app/lib. */
    const struct program_file *files;
    /* Read-only in the scratch folder, unless an output has the same name. */
    const struct program_file *inputs;
    /* Copied to their paths once all its processes have gone. Their folders are made for it. */
    const struct program_file *outputs;
    int file_count, input_count, output_count;
    const char *const *arguments; /* after argv[0]; ended by NULL; may be NULL */
    const char *const *variables; /* NAME=VALUE, likewise */
    struct program_limits limits;
    bool has_terminal; /* its stdout is one, so the C library sends each line as it is printed */
    bool is_guest;     /* it gets only the CPU time that no other wants */
};

enum program_end {
    PROGRAM_EXITED,
    PROGRAM_SIGNALLED,
    PROGRAM_OVER_MEMORY,
    PROGRAM_OVER_TIME,
    PROGRAM_OVER_PRINTING,
    PROGRAM_BAD_OUTPUT, /* it exited, but an output is too large or is no regular file */
    PROGRAM_LOST,       /* killed for a failed pause, or the host's lack of memory: start again */
};

struct program_ending {
    enum program_end how;
    int status;        /* as a shell gives it: the exit status, or 128 and the signal */
    char message[400]; /* such as "the program used more than its 64 MiB of memory" */
    int64_t run_ms, peak_memory_bytes;
    int64_t output_bytes[PROGRAM_MOST_FILES]; /* -1 for one that did not come back */
};

enum program_event_kind {
    PROGRAM_NOTHING, /* the time came, or `wake_fd` did */
    PROGRAM_STARTED,
    PROGRAM_STDOUT,
    PROGRAM_STDERR,
    PROGRAM_PAUSED, /* it is stopped, and the driver has taken it off the GPU */
    PROGRAM_RESUMED,
    PROGRAM_ENDED, /* always the last, after all that it printed; nothing of it is left running */
};

struct program_event {
    enum program_event_kind kind;
    const unsigned char *bytes; /* what it printed, unchecked; good until the next call */
    size_t size;
    struct program_ending ending;
};

/* Whether this system can confine programs, by trying it: some milliseconds. If it cannot, the
 * error gives the reason and the remedy. */
bool program_check_system(struct error *err);

/* `runner` starts from {0}. This does not wait, and keeps nothing of `job`. The program dies with
 * the calling thread. Files that all may read (the executable: and run) are shown to it in place;
 * others may have to be copied to memory first. ERR_INVALID means that no host would take the job.
 */
bool program_start(struct runner *runner, const struct program_job *job, struct error *err);
/* Waits for the next event, for `wake_fd` (-1 for none) or for the time (INT64_MAX). A program
 * whose events are not taken waits in its printing; its limits still hold. After a failure all has
 * gone: ERR_UNIT means that the executable cannot be started, and any other is the host's fault. */
bool program_next(struct runner *runner, int wake_fd, int64_t until_ms, struct program_event *event,
                  struct error *err);
/* These ask, at any time, and the last wish counts. PROGRAM_PAUSED or PROGRAM_RESUMED follows a
 * change, or else PROGRAM_ENDED. Leaving a GPU takes seconds: where that is too long, kill. */
void program_pause(struct runner *runner);
void program_resume(struct runner *runner);
/* From any thread, without waiting. program_next then fails, unless the program had ended. */
void program_kill(struct runner *runner);
/* Kills, and returns once its processes have gone and the GPU is free. Harmless if none runs. */
void program_stop(struct runner *runner);
