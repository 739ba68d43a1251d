/* A batch's valid units as of now, in the order of their numbers. */
#include "server/api/results_listing.h"

#define JSON_MOST_ROWS 10000
#define SAMPLE_MOST_UNITS 10000
/* A page of JSON looks at twice as many units as it may hold, or at this many. */
#define PAGE_LEAST_LOOKS 5000
#define SAMPLE_MOST_LOOKS 20000

static const struct listing_keys keys = {
    (const char *const[]){"format", "limit", "after", "columns", "where", "sample", NULL},
    (const char *const[]){"ndjson", "csv", "json", NULL},
    (const char *const[]){"after", "columns", "where", "sample", NULL},
};

struct snapshot {
    struct listing listing;
    int64_t after, last; /* the numbers of the units that are still to come lie between these */
    int64_t looks_left;  /* in the page, or in a sample's present stretch */
    /* A sample cuts the `span` units after `before` into stretches, and takes a row from each. */
    int64_t stretch_count, before, span;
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

/* The number of the last unit before that stretch. */
static int64_t stretch_start(const struct snapshot *snapshot, int64_t stretch)
{
    return snapshot->before + snapshot->span * stretch / snapshot->stretch_count;
}

/* The first that lies wholly after the units that have been dealt with. */
static int64_t next_stretch(const struct snapshot *snapshot)
{
    const int64_t passed = GREATER(snapshot->after - snapshot->before, 0);

    return (passed * snapshot->stretch_count + snapshot->span - 1) / snapshot->span;
}

/* With the same place in every stretch, a sample of two sweeps could show a single value of the
 * inner one. Steps of the golden ratio fall in with no period. */
static int64_t place_in_stretch(int64_t stretch, int64_t size)
{
    const uint32_t fraction = (uint32_t)stretch * UINT32_C(2654435769);

    return fraction * size >> 32;
}

static bool add_from_stretch(struct slice *slice, int64_t stretch, struct error *err)
{
    struct snapshot *snapshot = (struct snapshot *)slice->listing;
    struct event_walk walk = {&snapshot->listing.event, visit_until_one_passes, .context = slice};
    const int64_t start = unit_id(snapshot, stretch_start(snapshot, stretch)),
                  end = unit_id(snapshot, stretch_start(snapshot, stretch + 1)),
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

    while (slice_has_room(slice) && snapshot->after < snapshot->last) {
        const int64_t stretch = next_stretch(snapshot);

        if (stretch >= snapshot->stretch_count)
            snapshot->after = snapshot->last;
        else if (!add_from_stretch(slice, stretch, err))
            return false;
    }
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

/* A sample is spread over the units that have results, however few of the batch's those are. */
static bool find_range(struct snapshot *snapshot, struct db *db, int64_t sample, struct error *err)
{
    const struct listing *listing = &snapshot->listing;
    int64_t first_id, last_id;

    if (!db_results_range(db, listing->batch.id, &first_id, &last_id, err))
        return false;
    snapshot->before = GREATER(UNIT_NUMBER(first_id) - 1, 0);
    snapshot->last = UNIT_NUMBER(last_id);
    filter_narrow(&listing->filter, &snapshot->before, &snapshot->last);
    snapshot->after = GREATER(snapshot->after, snapshot->before);
    snapshot->span = snapshot->last - snapshot->before;
    if (sample < LESSER(snapshot->span, listing->batch.valid_count))
        snapshot->stretch_count = sample;
    return true;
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
