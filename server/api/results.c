/* Results stream in constant memory, and hold no transaction open between chunks. */
#include <stdlib.h>

#include "common/npy.h"
#include "common/outputs.h"
#include "db/units.h"
#include "server/api/api.h"
#include "server/api/row.h"
#include "server/files/relay.h"
#include "server/files/store.h"
#include "server/schedule/input_names.h"

#define CHUNK_BYTES 16384
#define NDJSON "application/x-ndjson"

struct listing {
    struct batch_row batch; /* as it was when asked for: last_seq bounds the listing */
    const struct manifest *manifest;
    bool is_feed, is_csv, only_failures, needs_header, has_names;
    int64_t after; /* a unit's id, or for the feed a seq */
    int64_t rows_left;
    struct event_row event;
};

static void free_listing(void *state)
{
    db_event_free(&((struct listing *)state)->event);
    free(state);
}

/* Rows vanish while a batch is deleted, and such a listing must not pass for a whole one. */
static bool check_not_deleted(const struct listing *listing, struct db *db, struct error *err)
{
    struct batch_row now;

    return db_batch_get(db, listing->batch.id, &now, err) &&
           (now.opened_ms || error_set(err, ERR_GONE, "%s has been deleted", now.name));
}

static bool add_row(struct listing *listing, struct db *db, struct text *chunk, struct error *err)
{
    struct event_row *event = &listing->event;

    if (listing->is_feed
            ? !db_event_after(db, listing->batch.id, listing->after, listing->only_failures, event,
                              err)
            : !db_result_after(db, listing->after, listing->batch.last_seq, event, err))
        return false;
    if (!event->seq || event->seq > listing->batch.last_seq) {
        listing->rows_left = 0;
        return true;
    }
    listing->rows_left--;
    listing->after = listing->is_feed ? event->seq : event->unit_id;
    return listing->is_csv
               ? row_add_csv(chunk, &listing->manifest->app, event, listing->has_names, err)
               : row_add_json(chunk, db, &listing->batch, listing->manifest, event,
                              listing->is_feed, err);
}

static bool produce(struct request *request, struct text *chunk, struct error *err)
{
    struct listing *listing = request->state;
    struct db *db;

    if (!server_reader(request->server, &db, err))
        return false;
    /* One transaction for the chunk spares each row two system calls. */
    bool ok = db_begin_reading(db, err);
    if (listing->needs_header)
        row_add_csv_header(chunk, &listing->manifest->app, listing->has_names);
    listing->needs_header = false;
    while (ok && listing->rows_left > 0 && chunk->size < CHUNK_BYTES)
        ok = add_row(listing, db, chunk, err);
    ok = ok && check_not_deleted(listing, db, err);
    db_rollback(db);
    return ok;
}

static bool begin_listing(struct request *request, struct db **db, struct error *err)
{
    struct listing *listing = request_new_state(request, sizeof *listing, free_listing);

    listing->rows_left = INT64_MAX;
    return api_find_batch(request, db, &listing->batch, &listing->manifest, err) &&
           request_query_number(request, "limit", 1, INT64_MAX, &listing->rows_left, err);
}

/* A submission names all of its files or none, so the batch's two ends tell. */
static bool look_for_names(struct listing *listing, struct db *db, struct error *err)
{
    const int64_t ends[] = {1, listing->batch.unit_count};
    struct unit_row unit = {0};
    bool ok = true;

    for (size_t i = 0; ok && i < COUNT_OF(ends) && app_input_count(&listing->manifest->app); i++) {
        ok = db_unit_get(db, UNIT_ID(listing->batch.id, ends[i]), &unit, err);
        listing->has_names |= ok && input_names_are_in(text_string(&unit.spec));
    }
    text_free(&unit.spec);
    return ok;
}

bool api_results(struct request *request, struct error *err)
{
    const char *format = request_query(request, "format");
    struct db *db;

    if (format && !text_equal(format, "csv") && !text_equal(format, "ndjson"))
        return error_set(err, ERR_INVALID, "format is \"%.60s\", but takes csv or ndjson", format);
    if (!begin_listing(request, &db, err))
        return false;
    struct listing *listing = request->state;
    listing->is_csv = listing->needs_header = format && text_equal(format, "csv");
    listing->after = UNIT_ID(listing->batch.id, 0);
    return (!listing->is_csv || look_for_names(listing, db, err)) &&
           reply_stream(request, listing->is_csv ? "text/csv; charset=utf-8" : NDJSON, produce);
}

static bool follow_cursor(struct db *db, const char *cursor, struct listing *listing,
                          struct error *err)
{
    char *end;

    listing->after = strtoll(cursor, &end, 10);
    if (listing->after < 1 || *end != '-')
        return error_set(err, ERR_INVALID, "cursor is \"%.60s\", but must be one from this feed",
                         cursor);
    if (!db_event_after(db, listing->batch.id, listing->after - 1, false, &listing->event, err))
        return false;
    return text_equal(row_cursor(&listing->event).text, cursor) ||
           error_set(err, ERR_GONE,
                     "this feed has no such event: the project may have been restored. Read the "
                     "feed from its start");
}

bool api_feed(struct request *request, struct error *err)
{
    const char *cursor = request_query(request, "cursor"), *event = request_query(request, "event");
    const char *current = request_query(request, "current");
    struct db *db;

    if (current && (!event || !text_equal(current, "true")))
        return error_set(err, ERR_INVALID, "current takes only true, and goes with event=failed");
    if (event && !text_equal(event, "failed"))
        return error_set(err, ERR_INVALID, "event is \"%.60s\", but takes only failed", event);
    if (!begin_listing(request, &db, err))
        return false;
    struct listing *listing = request->state;
    listing->is_feed = true;
    listing->only_failures = event;
    if (cursor && cursor[0] && !follow_cursor(db, cursor, listing, err))
        return false;
    if (current)
        listing->after = GREATER(listing->after, listing->batch.retried_seq);
    return reply_stream(request, NDJSON, produce);
}

static bool reply_npy(struct request *request, const struct app *app, const struct buffer *buffer,
                      const char *spec, const struct output *output, struct error *err)
{
    const struct file_ref file = {output->sha256, output->size_bytes};
    const struct server *server = request->server;
    struct npy_shape shape;
    struct text head = {0};
    struct unit unit;
    bool ok;

    if (!unit_parse(app, spec, &unit, err) ||
        !npy_shape_of_buffer(buffer, &unit, file.size_bytes / (int64_t)buffer->element.size_bytes,
                             &shape, err))
        return false;
    npy_add_header(&head, &buffer->element, &shape);
    if (output->bytes) {
        text_add(&head, output->bytes, (size_t)file.size_bytes);
        ok = reply_bytes(request, "application/octet-stream", head.bytes, head.size);
    } else if (store_bucket(server->store)) {
        ok = relay_reply_after(request, &head, &file, err);
    } else {
        ok = reply_file_after(request, &head, store_path(server->folder, &file.sha256).text, err);
    }
    text_free(&head);
    return ok;
}

static bool reply_raw(struct request *request, const struct output *output, struct error *err)
{
    if (output->bytes)
        return reply_bytes(request, "application/octet-stream", output->bytes,
                           (size_t)output->size_bytes);
    return api_reply_stored(request, &(struct file_ref){output->sha256, output->size_bytes}, err);
}

bool api_result_file(struct request *request, struct error *err)
{
    struct output outputs[APP_MAX_OUTPUTS];
    int64_t number;
    struct db *db;

    if (!begin_listing(request, &db, err) ||
        !value_parse_between("the unit's number", request->parts[1], 1, BATCH_MAX_UNITS, &number,
                             err))
        return false;
    struct listing *listing = request->state;
    const struct app *app = &listing->manifest->app;
    const struct event_row *event = &listing->event;
    const int64_t unit_id = UNIT_ID(listing->batch.id, number);
    if (!db_result_after(db, unit_id - 1, INT64_MAX, &listing->event, err))
        return false;
    if (!event->seq || event->unit_id != unit_id)
        return error_set(err, ERR_NOT_FOUND, "that unit has no result");
    if (!outputs_unpack(app, event->outputs.bytes, event->outputs.size, outputs, err))
        return false;
    for (int i = 0; i < app->output_count; i++) {
        const struct buffer *buffer = &app->buffers[app->outputs[i]];

        if (text_equal(buffer->name, request->parts[2]))
            return reply_raw(request, &outputs[i], err);
        if (text_equal(word_printf("%s.npy", buffer->name).text, request->parts[2]))
            return reply_npy(request, app, buffer, event->spec.bytes, &outputs[i], err);
    }
    return error_set(err, ERR_NOT_FOUND, "%s has no output called %s", app->name,
                     request->parts[2]);
}
