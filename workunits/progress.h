/* A progress bar on stderr, with the rate and the time left. At a terminal it is redrawn in place;
 * elsewhere it is a plain line, ever more seldom. Work that is over at once shows nothing. */
#pragma once

#include "common/text.h"

/* Start from {0}. */
struct progress {
    int64_t began_ms, drawn_ms;
    struct progress_mark {
        int64_t at_ms;
        double done;
    } older, newer; /* the rate is measured from the older */
    double latest_done;
    bool is_on_screen;
};

/* Where some work stands. */
struct progress_state {
    double done, total;
    const char *noun;  /* what is counted, as "unit"; "byte" gives KiB and so on; or NULL */
    double per_second; /* or 0, for the bar to measure it */
    const char *note;
};

void progress_update(struct progress *bar, struct progress_state state);
/* As "[###...]  50%  500 of 1000 units, 250/s, 2.0 s left; submitting". */
void progress_count(struct progress *bar, int64_t done, int64_t total, const char *noun,
                    const char *note);
/* For work that has nothing to count. */
void progress_show(struct progress *bar, double fraction, const char *note);
/* Call before printing anything else. */
void progress_clear(struct progress *bar);
/* The same, and the bar is then new, for other work. */
void progress_end(struct progress *bar);

/* As "12.5/s" or "3/min". */
struct word progress_rate(double per_second);
/* These two read no clock. The first takes note of where the work stands, and gives its rate. */
double progress_measure(struct progress *bar, double done, int64_t now_ms);
void progress_add_line(struct text *line, const struct progress_state *state, int cells);
