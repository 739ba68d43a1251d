#include "tests/bench/server_fleet.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "tests/bench/server_tally.h"

#define EMPTY_HANDED_PAUSE_MS 50
#define BREAK_PAUSE_MS 200
#define MOST_TRIES 30
/* Otherwise the hosts fall into step, and the server gets its work in waves. */
#define MOST_SENT_TOGETHER 16
#define NEVER INT64_MAX

/* A wire, and the host whose turn it is. */
struct seat {
    struct wire wire;
    struct host *host;  /* NULL once there is nothing left to send */
    int64_t send_at_ms; /* NEVER while its request is out */
    int64_t first_sent_ns;
    int tries;
    bool is_wait, was_woken;
};

struct fleet {
    const struct fleet_options *options;
    CURLM *multi;
    struct host *hosts;
    struct seat *seats;
    struct host **queue; /* a ring of the hosts that have no seat */
    int64_t queue_first, queue_count;
    int64_t seated_count, next_seat;
    bool is_ending;
    struct tally tally;
};

static void enqueue(struct fleet *fleet, struct host *host)
{
    fleet->queue[(fleet->queue_first + fleet->queue_count++) % fleet->options->host_count] = host;
}

static struct host *dequeue(struct fleet *fleet)
{
    while (fleet->queue_count > 0) {
        struct host *host = fleet->queue[fleet->queue_first];

        fleet->queue_first = (fleet->queue_first + 1) % fleet->options->host_count;
        fleet->queue_count--;
        if (!fleet->is_ending || host->task_count > 0)
            return host;
    }
    return NULL;
}

static void plan_request(struct seat *seat, const char *route, char *body, int64_t pause_ms)
{
    wire_prepare(&seat->wire, route, host_token(seat->host).text, body);
    seat->is_wait = !body;
    seat->tries = 0;
    seat->send_at_ms = clock_monotonic_ms() + pause_ms;
}

static void plan_sync(const struct fleet *fleet, struct seat *seat, int64_t pause_ms)
{
    const bool has_enough = fleet->is_ending || (fleet->options->parks && seat->host->has_worked);

    plan_request(seat, "/agent/sync",
                 host_ask(seat->host, has_enough ? 0 : fleet->options->want_tasks), pause_ms);
}

static void plan_wait(struct seat *seat)
{
    plan_request(seat, word_printf("/agent/wait?generation=%" PRId64, seat->host->generation).text,
                 NULL, 0);
}

static void seat_next_host(struct fleet *fleet, struct seat *seat, int64_t pause_ms)
{
    enqueue(fleet, seat->host);
    seat->host = dequeue(fleet);
    if (seat->host) {
        plan_sync(fleet, seat, fleet->is_ending ? 0 : pause_ms);
    } else {
        seat->send_at_ms = NEVER;
        fleet->seated_count--;
    }
}

static bool hear_sync(struct fleet *fleet, struct seat *seat, const json_t *reply,
                      struct error *err)
{
    const struct fleet_options *options = fleet->options;
    struct host *host = seat->host;

    tally_add_sync(&fleet->tally, clock_monotonic_ns() - seat->first_sent_ns);
    if (!host_hear(host, &options->habits, reply, &fleet->tally.accepted, err))
        return false;
    const bool is_idle = host->task_count == 0 && !host->may_find_more;
    fleet->tally.tasks += host->task_count;
    fleet->tally.idle_wakes += seat->was_woken && host->task_count == 0;
    seat->was_woken = false;
    if (is_idle && options->parks && !fleet->is_ending)
        plan_wait(seat);
    else
        seat_next_host(fleet, seat, GREATER(options->pause_ms, is_idle * EMPTY_HANDED_PAUSE_MS));
    return true;
}

static bool hear_wait(struct fleet *fleet, struct seat *seat, const json_t *reply)
{
    seat->was_woken = json_is_true(json_object_get(reply, "sync"));
    fleet->tally.wakes += seat->was_woken;
    if (seat->was_woken)
        plan_sync(fleet, seat, 0);
    else
        plan_wait(seat);
    return true;
}

/* The same bytes go again, so the server sees a repeat of that sync. */
static bool try_again(struct seat *seat, int64_t pause_ms, const char *cause, struct error *err)
{
    seat->send_at_ms = clock_monotonic_ms() + pause_ms;
    return seat->tries < MOST_TRIES ||
           error_set(err, ERR_NETWORK, "a request failed %d times: %s", MOST_TRIES, cause);
}

static bool hear(struct fleet *fleet, struct seat *seat, CURLcode outcome, struct error *err)
{
    const struct wire *wire = &seat->wire;
    long status = 0, connections = 0;
    curl_off_t retry_seconds = 0;
    json_t *reply;

    if (outcome != CURLE_OK) {
        fleet->tally.breaks++;
        return try_again(seat, BREAK_PAUSE_MS, curl_easy_strerror(outcome), err);
    }
    curl_easy_getinfo(wire->curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(wire->curl, CURLINFO_NUM_CONNECTS, &connections);
    curl_easy_getinfo(wire->curl, CURLINFO_RETRY_AFTER, &retry_seconds);
    fleet->tally.handshakes += connections > 0;
    fleet->tally.resumptions += connections > 0 && wire->is_resumed;
    if (status == 429 || status == 503) {
        fleet->tally.refusals++;
        return try_again(seat, 1000 * GREATER(retry_seconds, 1), text_string(&wire->reply), err);
    }
    if (status != 200)
        return error_set(err, ERR_INVALID, "the server answered %ld: %s", status,
                         text_string(&wire->reply));
    if (!json_parse(text_string(&wire->reply), wire->reply.size, &reply, err))
        return false;
    const bool ok =
        seat->is_wait ? hear_wait(fleet, seat, reply) : hear_sync(fleet, seat, reply, err);
    json_decref(reply);
    return ok;
}

static bool hear_all(struct fleet *fleet, struct error *err)
{
    const CURLMsg *message;
    int left;

    curl_multi_perform(fleet->multi, &left);
    while ((message = curl_multi_info_read(fleet->multi, &left))) {
        const CURLcode outcome = message->data.result;
        char *owner;

        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
        curl_multi_remove_handle(fleet->multi, message->easy_handle);
        if (!hear(fleet, (struct seat *)owner, outcome, err))
            return false;
    }
    return true;
}

/* Returns when the next is due. */
static int64_t send_due(struct fleet *fleet)
{
    const int64_t now_ms = clock_monotonic_ms();
    const int64_t seat_count = fleet->options->wire_count;
    int64_t next_ms = now_ms + 1000;

    for (int64_t looked = 0, sent = 0; looked < seat_count; looked++) {
        if (sent == MOST_SENT_TOGETHER)
            return now_ms;
        struct seat *seat = &fleet->seats[fleet->next_seat++ % seat_count];
        if (seat->host && seat->is_wait && fleet->is_ending) {
            curl_multi_remove_handle(fleet->multi, seat->wire.curl);
            seat_next_host(fleet, seat, 0);
        }
        if (seat->send_at_ms <= now_ms) {
            if (seat->tries++ == 0)
                seat->first_sent_ns = clock_monotonic_ns();
            seat->send_at_ms = NEVER;
            wire_send(&seat->wire, fleet->multi);
            sent++;
        }
        next_ms = LESSER(next_ms, seat->send_at_ms);
    }
    return fleet->seated_count > 0 ? next_ms : now_ms;
}

static void print_tally(struct fleet *fleet)
{
    const int64_t now_ns = clock_monotonic_ns();
    int64_t parked = 0, oldest_ns = 0;

    for (int64_t i = 0; i < fleet->options->wire_count; i++) {
        const struct seat *seat = &fleet->seats[i];

        if (seat->host && seat->is_wait)
            parked += seat->send_at_ms == NEVER;
        else if (seat->host && seat->tries > 0)
            oldest_ns = GREATER(oldest_ns, now_ns - seat->first_sent_ns);
    }
    tally_print(&fleet->tally, parked, oldest_ns);
}

static void await_news(struct fleet *fleet, int64_t until_ms)
{
    struct curl_waitfd input = {STDIN_FILENO, CURL_WAIT_POLLIN, 0};
    char byte;

    curl_multi_poll(fleet->multi, &input, !fleet->is_ending, clock_timeout_ms(until_ms), NULL);
    /* libcurl does not pass a hang-up on, so stdin is asked directly. */
    if (fleet->is_ending || poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) <= 0)
        return;
    if (read(STDIN_FILENO, &byte, 1) == 1)
        print_tally(fleet);
    else
        fleet->is_ending = true;
}

static void fleet_open(struct fleet *fleet, const struct fleet_options *options)
{
    *fleet = (struct fleet){
        .options = options,
        .multi = curl_multi_init(),
        .hosts = memory_new((size_t)options->host_count, sizeof *fleet->hosts),
        .queue = memory_new((size_t)options->host_count, sizeof *fleet->queue),
        .seats = memory_new((size_t)options->wire_count, sizeof *fleet->seats),
        .seated_count = options->wire_count,
    };
    curl_multi_setopt(fleet->multi, CURLMOPT_MAXCONNECTS, (long)options->wire_count);
    for (int64_t i = 0; i < options->host_count; i++) {
        fleet->hosts[i].id = options->first_host_id + i * options->host_id_step;
        enqueue(fleet, &fleet->hosts[i]);
    }
    for (int64_t i = 0; i < options->wire_count; i++) {
        struct seat *seat = &fleet->seats[i];

        wire_open(&seat->wire, options->server_url, options->certificate_path, options->mode, seat);
        seat->host = dequeue(fleet);
        plan_sync(fleet, seat, options->pause_ms * i / options->wire_count);
    }
}

static void fleet_close(struct fleet *fleet)
{
    for (int64_t i = 0; i < fleet->options->wire_count; i++)
        wire_close(&fleet->seats[i].wire);
    for (int64_t i = 0; i < fleet->options->host_count; i++)
        host_free(&fleet->hosts[i]);
    curl_multi_cleanup(fleet->multi);
    free(fleet->tally.sync_ns);
    free(fleet->seats);
    free(fleet->queue);
    free(fleet->hosts);
}

bool fleet_run(const struct fleet_options *options, struct error *err)
{
    struct fleet fleet;
    bool ok = true;

    fleet_open(&fleet, options);
    while (ok && fleet.seated_count > 0) {
        await_news(&fleet, send_due(&fleet));
        ok = hear_all(&fleet, err);
    }
    fleet_close(&fleet);
    return ok;
}
