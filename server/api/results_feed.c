/* What has become of a batch's units, in the order that it happened. */
#include <stdlib.h>

#include "common/clock.h"
#include "server/api/access.h"
#include "server/api/results_listing.h"
#include "server/followers.h"

#define WAIT_MOST_SECONDS 240
#define WAIT_PROXIED_SECONDS 50

static const struct listing_keys keys = {
    (const char *const[]){"cursor", "limit", "event", "current", "format", "wait", "columns",
                          "where", NULL},
    (const char *const[]){"ndjson", "csv", NULL},
    (const char *const[]){"wait", "columns", "where", NULL},
};

struct feed {
    struct listing listing;
    int64_t after; /* a seq */
    bool only_failures, has_row_ready;
    struct follower follower;
};

/* With no chunk to fill, this stops before the first event that there is to show. */
static bool visit(void *context, bool *goes_on, struct error *err)
{
    struct slice *slice = context;
    struct feed *feed = (struct feed *)slice->listing;
    struct event_row *event = &feed->listing.event;
    bool passes;

    if (event->kind != EVENT_VALID)
        text_make_printable(event->reason.bytes);
    if (!slice_look(slice, &passes, err) || (passes && slice->chunk && !slice_add_row(slice, err)))
        return false;
    feed->has_row_ready = passes && !slice->chunk;
    if (!feed->has_row_ready)
        feed->after = event->seq;
    *goes_on = !feed->has_row_ready && slice_has_room(slice);
    return true;
}

static bool fill(struct slice *slice, struct error *err)
{
    struct feed *feed = (struct feed *)slice->listing;
    const struct batch_row *batch = &feed->listing.batch;
    struct event_walk walk = {&feed->listing.event, visit, .context = slice};

    if (!db_events_walk(slice->db, batch, feed->after, feed->only_failures, &walk, err))
        return false;
    if (!walk.was_stopped)
        feed->after = GREATER(feed->after, batch->last_seq);
    return true;
}

static bool produce(struct request *request, struct text *chunk, bool *has_ended, struct error *err)
{
    const struct feed *feed = request->state;

    if (!listing_slice(request, chunk, fill, err))
        return false;
    *has_ended = feed->after >= feed->listing.batch.last_seq ||
                 feed->listing.row_count == feed->listing.limit;
    return true;
}

static void follow(struct request *request)
{
    followers_add(request->server->followers, &((struct feed *)request->state)->follower);
}

static request_handler look_again;

static bool answer_or_wait(struct request *request, struct error *err)
{
    struct feed *feed = request->state;
    const struct batch_row *batch = &feed->listing.batch;

    if (clock_monotonic_ms() >= feed->follower.until_ms || request->server->is_stopping)
        return listing_reply(request, &keys, produce, err);
    if (!listing_slice(request, NULL, fill, err))
        return false;
    const bool has_seen_all = feed->after >= batch->last_seq;
    if (feed->has_row_ready || (has_seen_all && !batch_is_unfinished(batch)))
        return listing_reply(request, &keys, produce, err);
    return request_take_seat(request, err) &&
           request_hold(request, has_seen_all ? follow : request_wake, look_again);
}

/* By now the caller may have gone, or have lost its right to the batch; and its name may be that of
 * a new batch. */
static bool look_again(struct request *request, struct error *err)
{
    struct listing *listing = request->state;
    struct batch_row now;
    struct db *db;

    if (request_is_abandoned(request))
        return error_set(err, ERR_GONE, "the connection has been closed");
    if (!request_readmit(request, err) || !server_reader(request->server, &db, err) ||
        !access_find_batch(db, &request->caller, listing->batch.name, &now, err))
        return false;
    if (now.id != listing->batch.id)
        return error_set(err, ERR_GONE, "%s has been deleted", now.name);
    listing->batch = now;
    return answer_or_wait(request, err);
}

static bool read_cursor(struct db *db, const char *cursor, struct feed *feed, struct error *err)
{
    struct event_row *event = &feed->listing.event;
    char *end;

    feed->after = strtoll(cursor, &end, 10);
    if (feed->after < 1 || *end != '-')
        return error_set(err, ERR_INVALID, "cursor is \"%.60s\", but must be one from this feed",
                         cursor);
    if (!db_event_after(db, feed->listing.batch.id, feed->after - 1, false, event, err))
        return false;
    return text_equal(row_cursor(event).text, cursor) ||
           error_set(err, ERR_GONE,
                     "this feed has no such event: the project may have been restored. Read the "
                     "feed from its start");
}

static bool read_wait(struct request *request, struct feed *feed, struct error *err)
{
    int64_t seconds = 0;

    if (!request_query_number(request, "wait", 0, WAIT_MOST_SECONDS, &seconds, err))
        return false;
    if (request_is_proxied(request))
        seconds = LESSER(seconds, WAIT_PROXIED_SECONDS);
    feed->follower = (struct follower){request, &feed->listing.batch,
                                       .until_ms = clock_monotonic_ms() + 1000 * seconds};
    return true;
}

bool api_feed(struct request *request, struct error *err)
{
    const char *cursor = request_query(request, "cursor"), *event = request_query(request, "event");
    const char *current = request_query(request, "current");
    struct feed *feed = request_new_state(request, sizeof *feed, listing_free);
    struct db *db;

    if (current && (!event || !text_equal(current, "true")))
        return error_set(err, ERR_INVALID, "current takes only true, and goes with event=failed");
    if (event && !text_equal(event, "failed"))
        return error_set(err, ERR_INVALID, "event is \"%.60s\", but takes only failed", event);
    if (!listing_begin(request, &keys, true, &db, err) || !read_wait(request, feed, err) ||
        (cursor && cursor[0] && !read_cursor(db, cursor, feed, err)))
        return false;
    feed->only_failures = event;
    if (current)
        feed->after = GREATER(feed->after, feed->listing.batch.retried_seq);
    return answer_or_wait(request, err);
}
