/* Decides how much goes into a slice, and how long a split's pieces are, from what earlier slices
 * took. It reads no clock and no device. Both structs start from {0}, for each unit anew. */
#pragma once

#include "common/app.h"

#define SLICE_TARGET_NS 10e6

struct piece {
    int step; /* its split */
    uint64_t length;
    bool is_shortest; /* that the split allows */
    bool ends;        /* with this slice */
};

struct slice {
    uint16_t runs[APP_MAX_STEPS]; /* how often each step ran in it */
    int operations, launches;
    double threads; /* of all its launches */
    double predicted_ns;
    struct piece pieces[APP_MAX_LOOP_DEPTH]; /* the timed pieces that it is a part of */
    int piece_count;
};

struct pace {
    struct step_pace {
        double run_ns;          /* one run of an operation; 0 until it is measured */
        uint64_t length;        /* a split's next piece; 0 until one is measured */
        double spent_ns;        /* on its piece so far */
        double least_ns;        /* what a piece takes however short it is */
        double longest_ns;      /* of the slices that it ran in */
        uint64_t forced_length; /* 0 unless a probe has set it */
        uint64_t timed_pieces;
    } steps[APP_MAX_STEPS];
    bool is_ragged, times_each; /* see common/probe.h */
};

/* Notes that a step ran in the slice. Returns whether the slice should now end. */
bool pace_add(const struct pace *pace, struct slice *slice, int step);
void pace_learn(struct pace *pace, const struct slice *slice, double elapsed_ns);
/* The length of a split's next piece: a multiple of `multiple` unless it is the last. */
uint64_t pace_piece_length(const struct pace *pace, int split, uint64_t multiple, uint64_t longest,
                           uint64_t remaining);
/* Whether a piece that covers a whole range is so quick that it can share a slice, untimed. */
bool pace_is_quick(const struct pace *pace, int split, int end);
