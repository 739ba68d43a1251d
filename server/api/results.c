/* A batch's valid units as of now, in the order of their numbers. */
#include <stdlib.h>

#include "server/api/results_listing.h"

#define JSON_MOST_ROWS 10000
#define SAMPLE_MOST_UNITS 10000
/* A page of JSON looks at twice as many units as it may hold, or at this many. */
#define PAGE_LEAST_LOOKS 5000
#define SAMPLE_MOST_LOOKS 20000
/* So few units without a result cost a sample little. */
#define GAPS_IGNORED_ONE_IN 20

static const struct listing_keys keys = {
    (const char *const[]){"format", "limit", "after", "columns", "where", "sample", NULL},
    (const char *const[]){"ndjson", "csv", "json", NULL},
    (const char *const[]){"after", "columns", "where", "sample", NULL},
};

struct snapshot {
    struct listing listing;
    int64_t after, last; /* the numbers of the units that are still to come lie between these */
    int64_t looks_left;  /* in the page, or in a sample's present stretch */
    /* A sample takes a row from each stretch. One lies after its bound, and up to the next. */
    uint32_t *bounds;
    int stretch_count, stretch;
};

static int64_t unit_id(const struct snapshot *snapshot, int64_t number)
{
    return UNIT_ID(snapshot->listing.batch.id, number);
}

/* Whether the listing's event is one that it is to show. */
static bool look(struct slice *slice, bool *passes, struct error *err)
{
    struct snapshot *snapshot = (struct snapshot *)slice->listing;

    snapshot->looks_left--;
    if (!slice_look(slice, passes, err))
        return false;
    *passes &= snapshot->listing.event.seq <= snapshot->listing.batch.last_seq;
    return true;
}

static bool visit_in_order(void *context, bool *goes_on, struct error *err)
{
    struct slice *slice = context;
    struct snapshot *snapshot = (struct snapshot *)slice->listing;
    bool passes;

    if (!look(slice, &passes, err) || (passes && !slice_add_row(slice, err)))
        return false;
    snapshot->after = UNIT_NUMBER(snapshot->listing.event.unit_id);
    *goes_on = slice_has_room(slice) && snapshot->looks_left > 0;
    return true;
}

static bool fill_in_order(struct slice *slice, struct error *err)
{
    struct snapshot *snapshot = (struct snapshot *)slice->listing;
    struct event_walk walk = {&snapshot->listing.event, visit_in_order, .context = slice};

    if (!db_results_walk(slice->db, unit_id(snapshot, snapshot->after),
                         unit_id(snapshot, snapshot->last), &walk, err))
        return false;
    if (!walk.was_stopped)
        snapshot->after = snapshot->last;
    snapshot->listing.has_ended = snapshot->looks_left == 0;
    return true;
}

static bool visit_until_one_passes(void *context, bool *goes_on, struct error *err)
{
    struct slice *slice = context;
    struct snapshot *snapshot = (struct snapshot *)slice->listing;
    bool passes;

    if (!look(slice, &passes, err) || (passes && !slice_add_row(slice, err)))
        return false;
    snapshot->looks_left = passes ? 0 : snapshot->looks_left;
    *goes_on = snapshot->looks_left > 0;
    return true;
}

/* With the same place in every stretch, a sample of two sweeps could show a single value of the
 * inner one. Steps of the golden ratio fall in with no period. */
static int64_t place_in_stretch(int64_t stretch, int64_t size)
{
    const uint32_t fraction = (uint32_t)stretch * UINT32_C(2654435769);

    return fraction * size >> 32;
}

static bool add_from_stretch(struct slice *slice, int stretch, struct error *err)
{
    struct snapshot *snapshot = (struct snapshot *)slice->listing;
    struct event_walk walk = {&snapshot->listing.event, visit_until_one_passes, .context = slice};
    const int64_t start = unit_id(snapshot, snapshot->bounds[stretch]),
                  end = unit_id(snapshot, snapshot->bounds[stretch + 1]),
                  place = start + place_in_stretch(stretch, end - start);

    slice->looks_left--;
    snapshot->looks_left = SAMPLE_MOST_LOOKS / snapshot->stretch_count;
    snapshot->after = UNIT_NUMBER(end);
    return db_results_walk(slice->db, place, end, &walk, err) &&
           (walk.was_stopped || db_results_walk(slice->db, start, place, &walk, err));
}

static bool fill_with_sample(struct slice *slice, struct error *err)
{
    struct snapshot *snapshot = (struct snapshot *)slice->listing;

    for (; slice_has_room(slice) && snapshot->stretch < snapshot->stretch_count;
         snapshot->stretch++)
        if (snapshot->bounds[snapshot->stretch] >= snapshot->after &&
            !add_from_stretch(slice, snapshot->stretch, err))
            return false;
    if (snapshot->stretch == snapshot->stretch_count)
        snapshot->after = snapshot->last;
    return true;
}

static void add_page_end(struct text *chunk, const struct snapshot *snapshot)
{
    text_add_string(chunk, "],\"next\":");
    if (snapshot->after < snapshot->last)
        text_add_integer(chunk, snapshot->after);
    else
        text_add_string(chunk, "null");
    text_add_string(chunk, "}\n");
}

static bool produce(struct request *request, struct text *chunk, bool *has_ended, struct error *err)
{
    const struct snapshot *snapshot = request->state;
    const struct listing *listing = &snapshot->listing;

    if (!listing_slice(request, chunk, snapshot->stretch_count ? fill_with_sample : fill_in_order,
                       err))
        return false;
    *has_ended = listing->has_ended || listing->row_count == listing->limit ||
                 snapshot->after >= snapshot->last;
    if (*has_ended && listing->format == FORMAT_JSON)
        add_page_end(chunk, snapshot);
    return true;
}

static bool limit_page(struct request *request, struct snapshot *snapshot, struct error *err)
{
    struct listing *listing = &snapshot->listing;

    snapshot->looks_left = INT64_MAX;
    if (listing->format != FORMAT_JSON)
        return true;
    listing->limit = JSON_MOST_ROWS;
    if (!request_query_number(request, "limit", 1, JSON_MOST_ROWS, &listing->limit, err))
        return error_prefix(err, "with format=json");
    snapshot->looks_left = GREATER(2 * listing->limit, PAGE_LEAST_LOOKS);
    return true;
}

static int order_bounds(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

/* The feed has no gaps, so events from all along it show where the results lie. */
static bool bound_by_feed(struct snapshot *snapshot, struct db *db, struct error *err)
{
    const struct batch_row *batch = &snapshot->listing.batch;
    const int count = snapshot->stretch_count;
    uint32_t *bounds = snapshot->bounds;
    int64_t id = 0;
    bool ok = db_begin_reading(db, err);

    for (int i = 1; ok && i < count; i++) {
        ok = db_event_unit(db, batch->id, GREATER(batch->last_seq * i / count, 1), &id, err);
        bounds[i] = (uint32_t)LESSER(GREATER(UNIT_NUMBER(id), bounds[0]), bounds[count]);
    }
    db_rollback(db);
    qsort(bounds, (size_t)count, sizeof *bounds, order_bounds);
    return ok;
}

/* Early in a batch, most equal stretches would be empty: its trial's units lie all over it, and
 * each size of unit goes at its own pace. */
static bool cut_stretches(struct snapshot *snapshot, struct db *db, int64_t before, int count,
                          struct error *err)
{
    const struct batch_row *batch = &snapshot->listing.batch;
    const int64_t span = snapshot->last - before;

    snapshot->stretch_count = count;
    snapshot->bounds = arena_new(&snapshot->listing.arena, (size_t)count + 1, sizeof(uint32_t));
    for (int i = 0; i <= count; i++)
        snapshot->bounds[i] = (uint32_t)(before + span * i / count);
    return batch->valid_count + batch->failed_count >= span - span / GAPS_IGNORED_ONE_IN ||
           bound_by_feed(snapshot, db, err);
}

static bool find_range(struct snapshot *snapshot, struct db *db, int64_t sample, struct error *err)
{
    const struct listing *listing = &snapshot->listing;
    int64_t first_id, last_id;

    if (!db_results_range(db, listing->batch.id, &first_id, &last_id, err))
        return false;
    int64_t before = GREATER(UNIT_NUMBER(first_id) - 1, 0);

    snapshot->last = UNIT_NUMBER(last_id);
    filter_narrow(&listing->filter, &before, &snapshot->last);
    snapshot->after = GREATER(snapshot->after, before);
    return !sample || sample >= LESSER(snapshot->last - before, listing->batch.valid_count) ||
           cut_stretches(snapshot, db, before, (int)sample, err);
}

bool api_results(struct request *request, struct error *err)
{
    struct snapshot *snapshot = request_new_state(request, sizeof *snapshot, listing_free);
    int64_t sample = 0;
    struct db *db;

    return listing_begin(request, &keys, false, &db, err) && limit_page(request, snapshot, err) &&
           request_query_number(request, "after", 0, BATCH_MAX_UNITS, &snapshot->after, err) &&
           request_query_number(request, "sample", 1, SAMPLE_MOST_UNITS, &sample, err) &&
           find_range(snapshot, db, sample, err) && listing_reply(request, &keys, produce, err);
}
