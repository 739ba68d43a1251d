#include "server/followers.h"

#include <stdlib.h>

#include "common/clock.h"
#include "server/http/request.h"
#include "server/server.h"

#define CHECK_CALLERS_EVERY_MS 500
/* However fast results come, a follower is woken no more often than this. */
#define LOOKS_APART_MS 20

struct followers {
    struct chore *chore;
    atomic_bool has_any;
    pthread_mutex_t lock;
    struct follower *first; /* by batch, so that each batch is read once */
    int64_t checked_ms;
    bool is_closed;
};

static bool has_changed(const struct batch_row *seen, const struct batch_row *now)
{
    return now->last_seq != seen->last_seq || now->state != seen->state ||
           now->is_public != seen->is_public || !now->opened_ms;
}

static bool has_lost_caller(struct request *request)
{
    struct error unused;

    return request_is_abandoned(request) || !request_readmit(request, &unused);
}

/* A batch that cannot be read counts as changed: its followers then meet the error themselves. */
static void wake_those_due(struct followers *followers, struct db *db, int64_t now_ms)
{
    const bool checks_callers = now_ms - followers->checked_ms >= CHECK_CALLERS_EVERY_MS;
    struct batch_row batch = {0};
    struct error unused;

    followers->checked_ms = checks_callers ? now_ms : followers->checked_ms;
    for (struct follower **place = &followers->first, *follower; (follower = *place);) {
        if (batch.id != follower->seen->id &&
            !(db && db_batch_get(db, follower->seen->id, &batch, &unused)))
            batch = (struct batch_row){.id = follower->seen->id};
        if (has_changed(follower->seen, &batch) || now_ms >= follower->until_ms ||
            (checks_callers && has_lost_caller(follower->request))) {
            *place = follower->next;
            request_wake(follower->request);
        } else {
            place = &follower->next;
        }
    }
    followers->has_any = followers->first != NULL;
}

static void look(struct server *server)
{
    struct followers *followers = server->followers;
    struct error unused;
    struct db *db;

    if (!followers->has_any)
        return;
    pthread_mutex_lock(&followers->lock);
    wake_those_due(followers, server_reader(server, &db, &unused) ? db : NULL,
                   clock_monotonic_ms());
    pthread_mutex_unlock(&followers->lock);
    clock_sleep_ms(LOOKS_APART_MS);
}

void followers_start(struct server *server)
{
    struct followers *followers = server->followers = memory_new(1, sizeof *followers);

    pthread_mutex_init(&followers->lock, NULL);
    followers->chore = chore_start(look, server, CHECK_CALLERS_EVERY_MS, CHECK_CALLERS_EVERY_MS);
}

void followers_close(struct followers *followers)
{
    chore_stop(followers->chore);
    pthread_mutex_lock(&followers->lock);
    followers->is_closed = true;
    wake_those_due(followers, NULL, 0);
    pthread_mutex_unlock(&followers->lock);
}

void followers_free(struct followers *followers)
{
    free(followers->chore);
    free(followers);
}

void followers_add(struct followers *followers, struct follower *follower)
{
    struct follower **place = &followers->first;

    pthread_mutex_lock(&followers->lock);
    while (*place && (*place)->seen->id < follower->seen->id)
        place = &(*place)->next;
    follower->next = *place;
    *place = follower;
    followers->has_any = true;
    if (followers->is_closed)
        wake_those_due(followers, NULL, 0);
    pthread_mutex_unlock(&followers->lock);
    chore_nudge(followers->chore);
}

void followers_hear(struct followers *followers, const struct news *news)
{
    if (followers->has_any &&
        (news->valid_count || news->failed_count || news->withdrawn_count || news->has_job))
        chore_nudge(followers->chore);
}
