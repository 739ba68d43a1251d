#include "workunits/listing.h"

#include <csv.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/label.h"

/* Finding a row's unit may mean parsing it. */
#define PROGRESS_EVERY_ROWS 256

struct attempt {
    struct listing *listing;
    struct csv_parser parser;
    int64_t had_unit; /* the last that an earlier attempt took, until a later one comes */
    bool expects_header, row_has_ended, failed_here;
};

static void add_cell(void *bytes, size_t size, void *context)
{
    struct cells *cells = &((struct attempt *)context)->listing->cells;

    text_add(&cells->text, bytes, strnlen(bytes, size));
    text_add(&cells->text, "", 1);
    cells->count++;
}

static void end_csv_row(int mark, void *context)
{
    (void)mark;
    ((struct attempt *)context)->row_has_ended = true;
}

static int is_never_space(unsigned char byte)
{
    (void)byte;
    return 0;
}

static void clear_row(struct listing *listing)
{
    text_clear(&listing->row);
    text_clear(&listing->cells.text);
    listing->cells.count = 0;
}

static void keep_as_last(struct listing *listing)
{
    const struct text row = listing->last_row;
    const struct cells cells = listing->last_cells;

    listing->last_row = listing->row;
    listing->last_cells = listing->cells;
    listing->row = row;
    listing->cells = cells;
}

static bool take_header(struct listing *listing, struct error *err)
{
    const struct text *now = &listing->cells.text;
    struct text *first = &listing->header.text;

    if (first->bytes)
        return (first->size == now->size && !memcmp(first->bytes, text_string(now), now->size)) ||
               error_set(err, ERR_CONFLICT, "the columns of %s changed while it was read",
                         listing->batch);
    text_add(first, text_string(now), now->size);
    listing->header.count = listing->cells.count;
    return listing->take(listing->context, listing, err);
}

/* An older server ignores `after`, and begins again. */
static bool is_repeat(struct attempt *attempt)
{
    if (attempt->had_unit && listing_unit(attempt->listing) > attempt->had_unit)
        attempt->had_unit = 0;
    return attempt->had_unit;
}

static bool end_row(struct attempt *attempt, struct error *err)
{
    struct listing *listing = attempt->listing;
    bool ok = true;

    listing->is_header = attempt->expects_header;
    attempt->expects_header = attempt->row_has_ended = false;
    if (listing->is_header) {
        ok = take_header(listing, err);
    } else if (!is_repeat(attempt)) {
        listing->row_count++;
        ok = listing->take(listing->context, listing, err);
        keep_as_last(listing);
    }
    clear_row(listing);
    return ok;
}

/* A line at a time, so that the bytes at hand are those of the row that ends. */
static bool take_bytes(void *context, const char *bytes, size_t size, struct error *err)
{
    struct attempt *attempt = context;
    struct listing *listing = attempt->listing;
    bool ok = true;

    for (size_t part; ok && size > 0; bytes += part, size -= part) {
        const char *end = memchr(bytes, '\n', size);

        part = end ? (size_t)(end + 1 - bytes) : size;
        text_add(&listing->row, bytes, part);
        if (listing->row.size > LISTING_ROW_MAX_BYTES ||
            (listing->is_csv &&
             csv_parse(&attempt->parser, bytes, part, add_cell, end_csv_row, attempt) != part))
            ok = error_set(err, ERR_TOO_LARGE, "the server sent a row of more than %s",
                           word_bytes(LISTING_ROW_MAX_BYTES).text);
        else if (end && (!listing->is_csv || attempt->row_has_ended))
            ok = end_row(attempt, err);
    }
    attempt->failed_here = !ok;
    return ok;
}

/* The feed's cursor comes before any label or parameter that has taken its name. */
static bool is_named(const char *column, const char *name)
{
    return text_equal(name, "cursor") ? label_is_feed_column(column, name)
                                      : text_equal(column, name);
}

static void add_member(json_t *row, const char *name, struct text *value)
{
    const char *key;
    json_t *member;

    json_object_foreach(row, key, member) {
        if (!is_named(key, name))
            continue;
        if (json_is_integer(member))
            text_add_integer(value, json_integer_value(member));
        text_add_string(value, json_string_at(row, key));
        return;
    }
}

static void add_field(const struct listing *listing, const struct text *row,
                      const struct cells *cells, const char *name, struct text *value)
{
    const char *column = listing->header.text.bytes, *cell = cells->text.bytes;
    struct error unused;
    json_t *json;

    if (!listing->is_csv && json_parse(row->bytes, row->size, &json, &unused)) {
        add_member(json, name, value);
        json_decref(json);
    }
    for (int i = 0; i < LESSER(cells->count, listing->header.count); i++) {
        if (is_named(column, name)) {
            text_add_string(value, cell);
            return;
        }
        column += strlen(column) + 1;
        cell += strlen(cell) + 1;
    }
}

void listing_add_field(const struct listing *listing, const char *name, struct text *value)
{
    add_field(listing, &listing->row, &listing->cells, name, value);
}

static int64_t unit_of(const struct listing *listing, const struct text *row,
                       const struct cells *cells)
{
    struct text field = {0};

    add_field(listing, row, cells, "unit", &field);
    const int64_t unit = strtoll(text_string(&field), NULL, 10);
    text_free(&field);
    return unit;
}

int64_t listing_unit(const struct listing *listing)
{
    return unit_of(listing, &listing->row, &listing->cells);
}

void listing_show_progress(const struct listing *listing, int64_t unit_count)
{
    if (listing->row_count % PROGRESS_EVERY_ROWS == 1)
        progress_count(listing->bar, GREATER(listing_unit(listing), listing->row_count), unit_count,
                       "unit", "reading the results");
}

/* Returns false where the rows do not say how far they have come. */
static bool add_position(const struct listing *listing, struct text *path)
{
    struct text position = {0};

    if (!listing->row_count)
        return true;
    add_field(listing, &listing->last_row, &listing->last_cells,
              listing->is_feed ? "cursor" : "unit", &position);
    const bool is_known = position.size;
    text_add_string(path, listing->is_feed ? "&cursor=" : "&after=");
    http_add_escaped(path, text_string(&position));
    text_free(&position);
    return is_known;
}

static bool make_path(const struct listing *listing, int64_t rows_left, struct text *path)
{
    text_clear(path);
    text_printf(path, "/batches/%s/%s?format=%s%s", listing->batch,
                listing->is_feed ? "feed" : "results", listing->is_csv ? "csv" : "ndjson",
                listing->query ? listing->query : "");
    if (listing->wait_seconds)
        text_printf(path, "&wait=%d", listing->wait_seconds);
    if (listing->most_rows)
        text_printf(path, "&limit=%" PRId64, rows_left);
    return add_position(listing, path);
}

static bool read_once(struct attempt *attempt, const char *path, struct error *err)
{
    struct listing *listing = attempt->listing;
    const struct http_call call = {.path = path,
                                   .patience_ms = INT64_C(1000) * listing->wait_seconds,
                                   .sink = take_bytes,
                                   .context = attempt};

    csv_init(&attempt->parser, CSV_REPALL_NL | CSV_APPEND_NULL);
    csv_set_space_func(&attempt->parser, is_never_space);
    clear_row(listing);
    if (listing->row_count && !listing->is_feed)
        attempt->had_unit = unit_of(listing, &listing->last_row, &listing->last_cells);
    bool ok = http_stream(listing->session->http, &call, err);
    if (ok && listing->row.size) {
        csv_fini(&attempt->parser, add_cell, NULL, attempt);
        ok = end_row(attempt, err);
        attempt->failed_here = !ok;
    }
    csv_free(&attempt->parser);
    return ok;
}

bool listing_read(struct listing *listing, struct error *err)
{
    const int64_t last_count = listing->row_count + listing->most_rows;
    struct text path = {0};
    bool ok = false, goes_on = make_path(listing, listing->most_rows, &path) ||
                               error_set(err, ERR_INVALID, "the server's rows have no cursor");

    for (int failures = 0; goes_on;) {
        struct attempt attempt = {listing, .expects_header = listing->is_csv};
        const int64_t count_before = listing->row_count;

        ok = read_once(&attempt, path.bytes, err) ||
             (!attempt.failed_here && listing->most_rows && listing->row_count >= last_count);
        if (ok || attempt.failed_here)
            break;
        progress_clear(listing->bar);
        if (listing->row_count > count_before)
            failures = LESSER(failures, 1);
        goes_on = make_path(listing, last_count - listing->row_count, &path) &&
                  session_retries(listing->session, &failures, err);
    }
    text_free(&path);
    return ok;
}

void listing_close(struct listing *listing)
{
    text_free(&listing->row);
    text_free(&listing->last_row);
    text_free(&listing->cells.text);
    text_free(&listing->last_cells.text);
    text_free(&listing->header.text);
}

struct saving {
    FILE *file;
    const char *name;
    int64_t unit_count;
};

static bool save_row(void *context, const struct listing *listing, struct error *err)
{
    const struct saving *saving = context;

    if (saving->unit_count)
        listing_show_progress(listing, saving->unit_count);
    return fwrite(listing->row.bytes, listing->row.size, 1, saving->file) == 1 ||
           error_errno(err, "cannot write %s", saving->name);
}

bool listing_save(struct listing *listing, FILE *file, const char *name, int64_t unit_count,
                  struct error *err)
{
    struct saving saving = {file, name, unit_count};

    listing->take = save_row;
    listing->context = &saving;
    const bool ok = listing_read(listing, err) &&
                    (fflush(file) == 0 || error_errno(err, "cannot write %s", name));
    listing->context = NULL;
    (unit_count ? progress_end : progress_clear)(listing->bar);
    return ok;
}

bool listing_each_saved(FILE *file, row_visitor *visit, void *context, struct error *err)
{
    size_t capacity = 0;
    char *line = NULL;
    bool ok = fseeko(file, 0, SEEK_SET) == 0 || error_errno(err, "cannot read the saved rows");

    for (ssize_t size; ok && (size = getline(&line, &capacity, file)) > 0;) {
        json_t *row = NULL;

        ok = json_parse(line, (size_t)size, &row, err) && visit(context, row, err);
        json_decref(row);
    }
    free(line);
    return ok && (!ferror(file) || error_errno(err, "cannot read the saved rows"));
}
