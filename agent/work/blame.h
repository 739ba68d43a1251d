/* What becomes of a task whose runner has ended badly. A fault is the unit's only once it has come
 * twice, with the unit alone, the second time on a device that has just passed its self-test. This
 * does no I/O. */
#pragma once

#include "common/base.h"

enum mishap_kind {
    MISHAP_HOST,     /* the runner was killed or hung, or the driver or the memory failed it */
    MISHAP_FAULT,    /* a kernel faulted */
    MISHAP_TOO_LONG, /* a launch passed this host's limit */
    MISHAP_ENDLESS,  /* a launch passed any host's */
};

struct mishap {
    enum mishap_kind kind;
    bool was_alone, was_restored;
    int64_t saved_ms; /* the work in its latest checkpoint */
};

/* Start from {0}. */
struct history {
    int strikes, setbacks;
    int faults; /* the strikes that were more than slowness */
    bool runs_alone;
    bool doubts_checkpoint, has_begun_again;
    int64_t saved_ms; /* at the last mishap */
};

enum remedy {
    REMEDY_RESUME,
    REMEDY_BEGIN_AGAIN, /* without its checkpoint */
    REMEDY_HAND_BACK,
    REMEDY_FAIL,
};

enum remedy blame_judge(struct history *history, const struct mishap *mishap);
/* For when the device has failed its own test, and so may have caused the last fault. */
void blame_excuse(struct history *history);
/* Clears the suspicion on a task that has got well past its last mishap. */
void blame_note_progress(struct history *history, int64_t saved_ms);
