#include "server/files/relay.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "server/files/s3.h"
#include "server/files/store.h"
#include "server/server.h"

#define MOST_RELAYS 256
/* An agent has three downloads at most. The rest is for those that it has left unclosed. */
#define MOST_RELAYS_FOR_HOST 8
#define AHEAD_BYTES (256 * KIB)
#define BLOCK_BYTES (64 * KIB)
#define LOG_EVERY_MS 60000

struct relay {
    struct s3 *s3;
    struct word key;
    uint64_t caller; /* see key_of_caller */
    int64_t first, size_bytes;
    struct text sending; /* the connection's own, */
    size_t sent;         /* and how much of it has gone */
    struct relay *next;

    pthread_mutex_t lock;
    pthread_cond_t has_room;
    struct request *request; /* NULL once that has ended */
    struct text ahead;
    bool is_parked, is_fetching;
    struct error failure;
};

/* The relays that have a thread. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t shrunk;
    struct relay *first;
} running = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL};

bool relay_store_failed(const struct request *request, struct error *err)
{
    static _Atomic int64_t quiet_until_ms;

    if (err->code != ERR_BUSY)
        return err->code == ERR_NOT_FOUND && error_recode(err, ERR_SYSTEM);
    if (clock_monotonic_ms() >= quiet_until_ms && !request->server->is_stopping) {
        quiet_until_ms = clock_monotonic_ms() + LOG_EVERY_MS;
        log_line("%s", err->message);
    }
    return request->caller.role != TOKEN_ADMIN &&
           error_set(err, ERR_BUSY, "the project's file store is not available just now");
}

static bool enlist(struct relay *relay, struct error *err)
{
    int count = 0, own_count = 0;

    pthread_mutex_lock(&running.lock);
    for (const struct relay *other = running.first; other; other = other->next, count++)
        own_count += relay->caller && other->caller == relay->caller;
    const bool ok = count < MOST_RELAYS && own_count < MOST_RELAYS_FOR_HOST;
    if (ok) {
        relay->next = running.first;
        running.first = relay;
    }
    pthread_mutex_unlock(&running.lock);
    return ok ||
           error_set(
               err, ERR_BUSY,
               "the server is at its limit of %d relayed downloads at once, or %d for one caller",
               MOST_RELAYS, MOST_RELAYS_FOR_HOST);
}

static void delist(const struct relay *relay)
{
    pthread_mutex_lock(&running.lock);
    for (struct relay **place = &running.first; *place; place = &(*place)->next) {
        if (*place == relay) {
            *place = relay->next;
            break;
        }
    }
    pthread_cond_broadcast(&running.shrunk);
    pthread_mutex_unlock(&running.lock);
}

void relay_await_all(void)
{
    pthread_mutex_lock(&running.lock);
    while (running.first)
        pthread_cond_wait(&running.shrunk, &running.lock);
    pthread_mutex_unlock(&running.lock);
}

/* Unlocks, and frees the relay if both its request and its thread have done with it. */
static void leave(struct relay *relay)
{
    const bool is_last = !relay->request && !relay->is_fetching;

    pthread_mutex_unlock(&relay->lock);
    if (!is_last)
        return;
    text_free(&relay->ahead);
    text_free(&relay->sending);
    pthread_cond_destroy(&relay->has_room);
    pthread_mutex_destroy(&relay->lock);
    free(relay);
}

static void end_request(void *state)
{
    struct relay *relay = state;

    pthread_mutex_lock(&relay->lock);
    relay->request = NULL;
    pthread_cond_signal(&relay->has_room);
    leave(relay);
}

static void wake(struct relay *relay)
{
    if (relay->is_parked)
        request_resume(relay->request);
    relay->is_parked = false;
}

static bool take_bytes(void *context, const char *bytes, size_t size, struct error *err)
{
    struct relay *relay = context;

    pthread_mutex_lock(&relay->lock);
    while (relay->request && relay->ahead.size >= AHEAD_BYTES)
        pthread_cond_wait(&relay->has_room, &relay->lock);
    const bool is_wanted = relay->request != NULL;
    text_add(&relay->ahead, bytes, size);
    if (relay->ahead.size >= BLOCK_BYTES)
        wake(relay);
    pthread_mutex_unlock(&relay->lock);
    return is_wanted || error_set(err, ERR_GONE, "the client has left");
}

static void end_fetching(struct relay *relay, const struct error *failure)
{
    delist(relay);
    pthread_mutex_lock(&relay->lock);
    relay->failure = *failure;
    relay->is_fetching = false;
    wake(relay);
    leave(relay);
}

static void *fetch(void *context)
{
    struct relay *relay = context;
    struct error err;

    /* A success matters only if more is wanted. */
    if (s3_read(relay->s3, relay->key.text, relay->first, relay->size_bytes, take_bytes, relay,
                &err))
        error_record(&err, ERR_NOT_FOUND, "it is truncated");
    end_fetching(relay, &err);
    return NULL;
}

static ssize_t read_body(void *context, uint64_t position, char *bytes, size_t room)
{
    struct relay *relay = context;
    struct error unused;

    (void)position;
    if (!request_readmit(relay->request, &unused))
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (relay->sent == relay->sending.size) {
        struct text spent = relay->sending;

        text_clear(&spent);
        pthread_mutex_lock(&relay->lock);
        relay->sending = relay->ahead;
        relay->ahead = spent;
        relay->sent = 0;
        pthread_cond_signal(&relay->has_room);
        const bool waits = relay->is_parked = !relay->sending.size && relay->is_fetching &&
                                              request_park(relay->request, NULL, &unused);
        pthread_mutex_unlock(&relay->lock);
        if (!relay->sending.size)
            return waits ? 0 : MHD_CONTENT_READER_END_WITH_ERROR;
    }
    const size_t size = LESSER(relay->sending.size - relay->sent, room);
    memcpy(bytes, relay->sending.bytes + relay->sent, size);
    relay->sent += size;
    return (ssize_t)size;
}

static struct MHD_Response *make_body(void *context, int64_t first, int64_t size_bytes)
{
    struct relay *relay = context;
    /* What is to be sent already is the head, and the store gives the rest. */
    const int64_t head_bytes = (int64_t)relay->sending.size;

    relay->sent = (size_t)LESSER(first, head_bytes);
    relay->first = GREATER(first - head_bytes, 0);
    relay->size_bytes = GREATER(first + size_bytes - head_bytes - relay->first, 0);
    return MHD_create_response_from_callback((uint64_t)size_bytes, BLOCK_BYTES, read_body, relay,
                                             NULL);
}

/* The reply that was made ready goes only if the store has begun to send. */
static bool confirm(struct request *request, struct error *err)
{
    struct relay *relay = request->state;

    pthread_mutex_lock(&relay->lock);
    const bool ok = relay->ahead.size > 0;
    if (!ok)
        *err = relay->failure;
    pthread_mutex_unlock(&relay->lock);
    return ok || (err->code == ERR_NOT_FOUND && error_prefix(err, "%s", relay->key.text)) ||
           relay_store_failed(request, err);
}

/* Anyone may ask for a public file, and must not take every relay. 0 has no limit of its own. */
static uint64_t key_of_caller(const struct request *request)
{
    return request->caller.role == TOKEN_ADMIN  ? 0
           : request->caller.role == TOKEN_HOST ? (uint64_t)request->caller.host_id
                                                : address_holder_key(&request->address);
}

bool relay_reply(struct request *request, const struct file_ref *file, struct error *err)
{
    return relay_reply_after(request, &(struct text){0}, file, err);
}

bool relay_reply_after(struct request *request, const struct text *head,
                       const struct file_ref *file, struct error *err)
{
    if (request->state)
        request->free_state(request->state);
    struct relay *relay = request_new_state(request, sizeof *relay, end_request);
    *relay = (struct relay){store_bucket(request->server->store),
                            store_key(&file->sha256),
                            key_of_caller(request),
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .has_room = PTHREAD_COND_INITIALIZER,
                            .request = request};
    text_add(&relay->sending, text_string(head), head->size);
    if (!reply_range(request, (int64_t)head->size + file->size_bytes, make_body, relay) ||
        !relay->size_bytes)
        return true;
    if (!enlist(relay, err))
        return false;
    if (!request_park(request, confirm, err)) {
        delist(relay);
        return false;
    }
    relay->is_parked = relay->is_fetching = true;
    if (!thread_start_detached(fetch, relay, err))
        end_fetching(relay, err);
    return true;
}
