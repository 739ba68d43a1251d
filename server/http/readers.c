#include "server/http/readers.h"

#include <pthread.h>
#include <stdlib.h>

#include "common/device.h"
#include "server/http/workers.h"
#include "server/server.h"
#include "server/tokens.h"

/* Beside a busy thread of the scheduler's, such a thread gets a quarter of a core. */
#define NICENESS 5
/* Callers that meet in one share its count. */
#define SLOTS 16384

struct readers {
    struct workers *for_strangers, *for_tokens;
    pthread_mutex_t lock;
    int64_t most_seats, seat_count;
    uint16_t seats_in_slot[SLOTS];
};

static uint64_t caller_key(const struct request *request)
{
    return address_holder_key(&request->address) ^
           (request->has_caller ? token_key(&request->caller) : 0);
}

/* Anyone may join and so have a host's token or an account's. The other roles are given out. */
static bool is_stranger(const struct request *request)
{
    const enum token_role role = request->caller.role;

    return role != TOKEN_ADMIN && role != TOKEN_SUBMITTER && role != TOKEN_READER;
}

static void run_job(struct request *request)
{
    struct error err;

    request->keep = NULL;
    pthread_rwlock_rdlock(&request->server->reading_lock);
    if (!request->job(request, &err))
        reply_problem(request, 0, &err);
    pthread_rwlock_unlock(&request->server->reading_lock);
    (request->keep ? request->keep : request_resume)(request);
}

struct readers *readers_start(int64_t most_connections)
{
    struct readers *readers = memory_new(1, sizeof *readers);
    const int thread_count = device_cpu_threads() / 4;

    readers->for_strangers = workers_start(run_job, thread_count, NICENESS);
    readers->for_tokens = workers_start(run_job, thread_count, NICENESS);
    pthread_mutex_init(&readers->lock, NULL);
    /* Parked agents may have three quarters of the connections, and syncs need some. */
    readers->most_seats = LESSER(most_connections / 8, SEATS_MOST);
    return readers;
}

void readers_stop(struct readers *readers)
{
    workers_stop(readers->for_strangers);
    workers_stop(readers->for_tokens);
    free(readers);
}

void request_wake(struct request *request)
{
    const struct readers *readers = request->readers;

    workers_add(is_stranger(request) ? readers->for_strangers : readers->for_tokens, request,
                caller_key(request));
}

bool readers_take(struct request *request, request_handler *job, struct error *err)
{
    if (!request_park(request, NULL, err))
        return false;
    request->job = job;
    request_wake(request);
    return true;
}

bool request_hold(struct request *request, request_keeper *keep, request_handler *continuation)
{
    request->keep = keep;
    request->job = continuation;
    return true;
}

static bool check_room(const struct readers *readers, struct request *request,
                       const uint16_t *of_caller, struct error *err)
{
    const int64_t most = is_stranger(request) ? readers->most_seats * 3 / 4 : readers->most_seats;

    if (*of_caller >= SEATS_OF_CALLER) {
        request->rest_seconds = 1;
        return error_set(err, ERR_BUSY,
                         "this caller is at the limit of %d downloads and waits at once",
                         SEATS_OF_CALLER);
    }
    return readers->seat_count < most ||
           error_set(err, ERR_BUSY, "the server is at its limit of %d downloads and waits at once",
                     (int)most);
}

bool request_take_seat(struct request *request, struct error *err)
{
    struct readers *readers = request->readers;
    uint16_t *of_caller = &readers->seats_in_slot[caller_key(request) % SLOTS];

    if (request->seat)
        return true;
    pthread_mutex_lock(&readers->lock);
    if (check_room(readers, request, of_caller, err)) {
        request->seat = of_caller;
        ++*of_caller;
        readers->seat_count++;
    }
    pthread_mutex_unlock(&readers->lock);
    return request->seat != NULL;
}

void readers_free_seat(struct request *request)
{
    struct readers *readers = request->readers;

    if (!request->seat)
        return;
    pthread_mutex_lock(&readers->lock);
    --*request->seat;
    readers->seat_count--;
    pthread_mutex_unlock(&readers->lock);
}
