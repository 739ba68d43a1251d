#pragma once

struct Header {
    unsigned count;
};

struct Grid {
    const float *__restrict__ weights;
    unsigned long long *cells;
    int *unused;
    struct {
        unsigned char step;
        double scale;
    } rule;
    short offsets[2];
};
