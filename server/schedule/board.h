/* The unfinished batches and their lanes, in memory, so that choosing work reads no table. The
 * database holds the truth: whoever changes a row here marks it, board_save writes it back before
 * the change ends, and a change that is undone throws the board away. Only the writer uses it.
 * Pointers last until board_save. */
#pragma once

#include "db/batches.h"
#include "server/schedule/catalog.h"
#include "server/schedule/news.h"

#define BOARD_MAX_BATCHES 10000

struct lane {
    struct lane_row row;
    int64_t last_queued;               /* no begun unit has a later position */
    int64_t next_look_clock;           /* for stragglers */
    int64_t first_lease_clock;         /* since the server started, or 0 */
    bool has_no_sealed, has_no_parked; /* as far as is known */
    bool is_marked, has_new_work;
};

/* The device time that a submitter's batches have had of late. */
struct share {
    int64_t account_id;
    double used_ms;
    struct share *next;
};

struct batch {
    struct lane *lanes;
    int lane_count;
    const struct manifest *manifest;
    struct share *share;
    struct account_set *accounts; /* the only ones that may run it, or NULL */
    double used_ms;
    int64_t widened_clock; /* when its trial last took more units */
    int64_t discordant[4]; /* see discord.c */
    bool has_discordant;
    bool is_marked, is_altered;
    struct batch *next_marked;
    struct batch_row row;
};

struct board {
    struct db *db;
    struct catalog *catalog;
    struct batch **batches; /* in order of id */
    int count;
    struct batch *marked;
    struct share *shares;
    int64_t faded_clock;
    bool is_loaded;
};

/* Does nothing if it is loaded. */
bool board_load(struct board *board, struct error *err);
/* Leaves it to be loaded again. */
void board_clear(struct board *board);
/* Any batch, also a hidden or a finished one. */
bool board_find(struct board *board, int64_t batch_id, struct batch **batch, struct error *err);
bool board_find_unit(struct board *board, const struct unit_row *unit, struct batch **batch,
                     struct lane **lane, struct error *err);
/* Takes in the lanes as db_lane_admit has left them. None may be marked. */
bool board_reread_lanes(struct board *board, struct batch *batch, struct error *err);

/* The batch's counts have changed, and those of `lane` too unless it is NULL. */
void board_mark(struct board *board, struct batch *batch, struct lane *lane);
/* Something else in its row has changed. */
void board_alter(struct board *board, struct batch *batch);
/* The same, and any of its lanes may have more to lease than before. */
void board_advertise(struct board *board, struct batch *batch);
bool board_is_marked(const struct board *board);
bool board_save(struct board *board, struct news *news, struct error *err);

/* How many tasks could be leased now. */
int64_t lane_available(const struct batch *batch, const struct lane *lane);
bool lane_serves_fresh(const struct batch *batch, const struct lane *lane);
bool batch_admits(const struct batch *batch, int64_t account_id);
