/* A progress bar on stderr: redrawn in place at a terminal, and otherwise a line now and then. */
#pragma once

#include "common/base.h"

/* Start from {0}. */
struct progress {
    int64_t drawn_ms;
    bool is_on_screen;
};

void progress_show(struct progress *bar, double fraction, const char *note);
/* Call before printing anything else. */
void progress_clear(struct progress *bar);
