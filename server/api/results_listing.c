#include "server/api/results_listing.h"

#include <stdlib.h>

#include "common/spelling.h"
#include "server/schedule/input_names.h"
#include "server/schedule/labels.h"

#define SLICE_BYTES 60000
#define SLICE_LOOKS 1000

static const char *const types[] = {"application/x-ndjson", "text/csv; charset=utf-8",
                                    "application/json"};

void listing_free(void *state)
{
    struct listing *listing = state;

    arena_free(&listing->arena);
    row_form_free(&listing->form);
    cells_free(&listing->cells);
    db_event_free(&listing->event);
    free(state);
}

/* A key that begins with _ is what browsers' libraries add, to get past a cache. */
static bool check_key(void *keys, const char *key, const char *value, struct error *err)
{
    const char *const *known = ((const struct listing_keys *)keys)->all;

    (void)value;
    if (!key[0] || key[0] == '_' || names_find(known, key) >= 0)
        return true;
    error_record(err, ERR_INVALID, "the query's key \"%.60s\" is unknown", key);
    guess_append(guess_among(known, key), err);
    error_append(err, "; the keys are");
    return names_append(known, err);
}

static bool check_keys(struct request *request, const struct listing_keys *keys, struct error *err)
{
    return request_each_query(request, check_key, (void *)keys, err);
}

static bool is_strict(const struct request *request, const struct listing_keys *keys)
{
    for (const char *const *key = keys->strict; *key; key++)
        if (request_query(request, *key))
            return true;
    return ((const struct listing *)request->state)->format == FORMAT_JSON;
}

static bool read_format(struct request *request, const char *const *formats, struct error *err)
{
    const char *format = request_query(request, "format");
    const int place = format ? names_find(formats, format) : FORMAT_NDJSON;

    if (place >= 0) {
        ((struct listing *)request->state)->format = place;
        return true;
    }
    error_record(err, ERR_INVALID, "format is \"%.60s\"", format);
    guess_append(guess_among(formats, format), err);
    error_append(err, ", but takes one of");
    return names_append(formats, err);
}

static bool find_columns(struct listing *listing, struct db *db, struct error *err)
{
    const struct app *app = listing->form.app;
    json_t *labels = NULL;
    uint64_t named;
    const bool ok = input_names_of_batch(db, &listing->batch, app, &named, err) &&
                    labels_of_batch(db, listing->batch.id, &labels, err);

    if (ok)
        columns_of_app(&listing->all, &listing->arena, app, labels, named);
    json_decref(labels);
    return ok;
}

static bool read_choice(void *context, const char *key, const char *value, struct error *err)
{
    struct listing *listing = context;

    if (text_equal(key, "columns"))
        return columns_choose(&listing->shown, &listing->arena, &listing->all, value, err) ||
               error_prefix(err, "columns");
    if (text_equal(key, "where"))
        return filter_add(&listing->filter, &listing->arena, &listing->all, value, err) ||
               error_prefix(err, "where=%.100s", value);
    return true;
}

static void settle_shown(struct listing *listing, bool is_feed)
{
    const struct columns inner =
        listing->shown.count || listing->format == FORMAT_NDJSON ? listing->shown : listing->all;

    listing->shown = is_feed ? (struct columns){0} : inner;
    if (is_feed && inner.count)
        columns_of_feed(&listing->shown, &listing->arena, &inner);
}

bool listing_begin(struct request *request, const struct listing_keys *keys, bool is_feed,
                   struct db **db, struct error *err)
{
    struct listing *listing = request->state;
    const struct manifest *manifest;

    listing->limit = INT64_MAX;
    if (!read_format(request, keys->formats, err) ||
        (is_strict(request, keys) && !check_keys(request, keys, err)) ||
        !api_find_batch(request, db, &listing->batch, &manifest, err) ||
        !request_query_number(request, "limit", 1, INT64_MAX, &listing->limit, err))
        return false;
    row_form_start(&listing->form, &listing->batch, manifest, is_feed);
    listing->cells.app = &manifest->app;
    if (!find_columns(listing, *db, err) || !request_each_query(request, read_choice, listing, err))
        return false;
    settle_shown(listing, is_feed);
    return true;
}

bool listing_reply(struct request *request, const struct listing_keys *keys,
                   stream_producer *produce, struct error *err)
{
    const struct listing *listing = request->state;
    struct error warning;

    if (!reply_stream(request, types[listing->format], produce, err))
        return false;
    reply_set_header(request, "Lull-Batch-State", batch_state_names[listing->batch.state]);
    if (!check_keys(request, keys, &warning))
        reply_set_header(request, "Lull-Warning", warning.message);
    if (listing->format == FORMAT_CSV)
        reply_save_as(request, word_printf("%s%s.csv", listing->batch.name,
                                           listing->form.for_feed ? "-feed" : "")
                                   .text);
    return true;
}

static void add_head(struct text *chunk, const struct listing *listing)
{
    if (listing->format == FORMAT_CSV)
        cells_add_csv_header(chunk, &listing->shown);
    if (listing->format != FORMAT_JSON)
        return;
    text_add_string(chunk, "{\"columns\":[");
    for (int i = 0; i < listing->shown.count; i++) {
        text_add(chunk, ",", i > 0);
        column_add_description(chunk, &listing->shown.items[i]);
    }
    text_add_string(chunk, "],\"rows\":[");
}

/* Rows vanish while a batch is deleted, and such a listing must not pass for a whole one. */
static bool check_not_deleted(const struct listing *listing, struct db *db, struct error *err)
{
    struct batch_row now;

    return db_batch_get(db, listing->batch.id, &now, err) &&
           (now.opened_ms || error_set(err, ERR_GONE, "%s has been deleted", listing->batch.name));
}

bool listing_slice(struct request *request, struct text *chunk, slice_filler *fill,
                   struct error *err)
{
    struct listing *listing = request->state;
    struct slice slice = {listing, .chunk = chunk, .looks_left = SLICE_LOOKS};

    if (!server_reader(request->server, &slice.db, err))
        return false;
    if (chunk && !listing->has_begun)
        add_head(chunk, listing);
    listing->has_begun |= chunk != NULL;
    const bool ok = db_begin_reading(slice.db, err) && fill(&slice, err) &&
                    check_not_deleted(listing, slice.db, err);
    db_rollback(slice.db);
    return ok;
}

bool slice_has_room(const struct slice *slice)
{
    return slice->looks_left > 0 && slice->listing->row_count < slice->listing->limit &&
           (!slice->chunk || slice->chunk->size < SLICE_BYTES);
}

bool slice_look(struct slice *slice, bool *passes, struct error *err)
{
    struct listing *listing = slice->listing;

    slice->looks_left--;
    cells_begin(&listing->cells, &listing->event);
    /* Whoever has been given a result must also hear that it was withdrawn. */
    *passes = listing->event.kind != EVENT_VALID;
    if (*passes)
        return true;
    if (!cells_read(&listing->cells, listing->filter.kinds, err))
        return false;
    *passes = filter_passes(&listing->filter, &listing->cells);
    return true;
}

bool slice_add_row(struct slice *slice, struct error *err)
{
    struct listing *listing = slice->listing;
    const bool is_first = listing->row_count++ == 0;

    if (!cells_read(&listing->cells, listing->shown.kinds, err))
        return false;
    if (listing->format == FORMAT_CSV) {
        cells_add_csv(slice->chunk, &listing->cells, &listing->shown);
    } else if (listing->format == FORMAT_JSON) {
        text_add(slice->chunk, ",", !is_first);
        cells_add_json(slice->chunk, &listing->cells, &listing->shown, false);
    } else {
        if (listing->shown.count)
            cells_add_json(slice->chunk, &listing->cells, &listing->shown, true);
        else if (!row_add_json(slice->chunk, slice->db, &listing->form, &listing->event, err))
            return false;
        text_add(slice->chunk, "\n", 1);
    }
    return true;
}
