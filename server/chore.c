#include "server/chore.h"

#include "common/clock.h"
#include "common/thread.h"

struct chore {
    void (*work)(struct server *server);
    struct server *server;
    int64_t every_ms, due_ms;
    bool is_stopping;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
};

static void *repeat(void *context)
{
    struct chore *chore = context;

    pthread_mutex_lock(&chore->lock);
    while (!chore->is_stopping) {
        if (clock_monotonic_ms() < chore->due_ms) {
            clock_wait_until(&chore->changed, &chore->lock, chore->due_ms);
            continue;
        }
        chore->due_ms = clock_monotonic_ms() + chore->every_ms;
        pthread_mutex_unlock(&chore->lock);
        chore->work(chore->server);
        pthread_mutex_lock(&chore->lock);
    }
    pthread_mutex_unlock(&chore->lock);
    return NULL;
}

struct chore *chore_start(void (*work)(struct server *server), struct server *server,
                          int64_t first_ms, int64_t every_ms)
{
    struct chore *chore = memory_new(1, sizeof *chore);

    *chore = (struct chore){work, server, every_ms, clock_monotonic_ms() + first_ms,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    clock_init_condition(&chore->changed);
    chore->thread = thread_start(repeat, chore);
    return chore;
}

static void interrupt(struct chore *chore, bool stops)
{
    pthread_mutex_lock(&chore->lock);
    chore->due_ms = 0;
    chore->is_stopping |= stops;
    pthread_cond_signal(&chore->changed);
    pthread_mutex_unlock(&chore->lock);
}

void chore_nudge(struct chore *chore)
{
    interrupt(chore, false);
}

void chore_stop(struct chore *chore)
{
    interrupt(chore, true);
    pthread_join(chore->thread, NULL);
}
