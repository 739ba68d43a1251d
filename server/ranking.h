/* The accounts in order of credit. An index would cost the writer something for every report, so a
 * reader sorts them in memory instead, and other readers use that for a while: a second for each
 * 10,000 accounts with a rank, and not at all below 1,000. Any thread may ask. */
#pragma once

#include "db/volunteers.h"

struct ranking;

struct placing {
    struct score score;
    int rank; /* from 1; equal credit has equal rank */
};

struct ranking_page {
    int64_t first; /* how many places to pass over */
    int most;
    /* The rest is filled in. */
    struct placing *placings; /* with room for `most` */
    int count, total;
};

struct ranking *ranking_new(void);
void ranking_free(struct ranking *ranking);

bool ranking_read(struct ranking *ranking, struct db *db, int64_t monotonic_ms,
                  struct ranking_page *page, struct error *err);
/* The rank that so much credit has, and how many accounts have a rank. */
bool ranking_find(struct ranking *ranking, struct db *db, int64_t monotonic_ms, int64_t credit,
                  int *rank, int *total, struct error *err);
