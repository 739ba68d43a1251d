/* What a submitter can do to a batch. Doing any of it twice is no error. */
#pragma once

#include "server/schedule/schedule.h"

enum control_action {
    CONTROL_PAUSE,    /* no more is leased; the tasks that are out go on */
    CONTROL_RESUME,   /* also opens a batch that is held */
    CONTROL_CANCEL,   /* stops its tasks for good, and keeps its results */
    CONTROL_RETRY,    /* runs its failed units again */
    CONTROL_PRIORITY, /* among its submitter's batches */
    CONTROL_DELETE,   /* only once it is done or cancelled */
};

struct control {
    const char *batch_name;
    enum control_action action;
    int priority;
    struct batch_row before; /* control_apply sets this */
};

bool control_apply(struct schedule *schedule, struct control *control, struct error *err);
/* Hides a batch, and has it deleted. The pointer lasts no longer. */
bool control_abandon(struct schedule *schedule, struct batch *batch, struct error *err);
/* Call before a batch becomes unfinished. */
bool control_check_room(struct schedule *schedule, struct error *err);
