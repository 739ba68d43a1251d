/* The latest input on any virtual console or pseudo-terminal, and so over SSH too.
 *
 * Linux moves a terminal's access time when a program reads input from it, but at most once in each
 * 8 s of the clock. So the first key after a pause shows at once, and the last may be up to 8 s
 * later than input_ms. Output moves only the modification time. */
#pragma once

#include "common/text.h"

#define TERMINALS_CONSOLES 63

/* Start from {0}; the holder calls terminals_free. */
struct terminals {
    int count;             /* with consoles that nobody uses; -1 if there is nowhere to look */
    int64_t input_ms;      /* monotonic, and may be negative; INT64_MIN if none is known */
    char name[NAME_BYTES]; /* where that was, as "pts/3" or "tty2" */

    /* The rest is private. A stamp is a digest of an access time, or 0 before one is seen. */
    bool has_looked;
    int64_t looked_ms;
    uint32_t console_stamps[TERMINALS_CONSOLES + 1];
    uint64_t consoles_present;
    int console_turn;
    uint32_t *pty_stamps;
    int pty_capacity, pty_count, ptys_this_round;
    int64_t pty_offset;
};

/* `wall_ms` only ages what the first look finds. From then on a changed access time or a new
 * terminal means now. The first look covers everything. Later ones cover tty1 to tty12, the
 * terminal last used, and a bounded share of the rest: all of up to 60 pseudo-terminals. */
void terminals_look(struct terminals *terminals, const char *root, int64_t now_ms, int64_t wall_ms);
void terminals_free(struct terminals *terminals);
