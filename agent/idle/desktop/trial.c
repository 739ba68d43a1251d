#include "agent/idle/desktop/trial.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/thread.h"

/* Long enough for a desktop that is busy with a login. */
#define TRIAL_PATIENCE_MS 5000

struct trial {
    const struct source *source;
    int64_t deadline_ms;
    pthread_t thread;
    void *link;
    struct error err;
    bool opened;
    bool done, abandoned; /* under the lock; whoever comes second frees the trial */
    pthread_cond_t ended;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void trial_free(struct trial *trial)
{
    pthread_cond_destroy(&trial->ended);
    free(trial);
}

static void *try_source(void *context)
{
    struct trial *trial = context;

    trial->opened = trial->source->open(&trial->link, &trial->err);
    pthread_mutex_lock(&lock);
    const bool abandoned = trial->abandoned;
    trial->done = true;
    pthread_cond_signal(&trial->ended);
    pthread_mutex_unlock(&lock);
    if (abandoned) {
        if (trial->opened)
            trial->source->close(trial->link);
        trial_free(trial);
    }
    return NULL;
}

struct trial *trial_start(const struct source *source)
{
    struct trial *trial = memory_new(1, sizeof *trial);

    trial->source = source;
    trial->deadline_ms = clock_monotonic_ms() + TRIAL_PATIENCE_MS;
    clock_init_condition(&trial->ended);
    trial->thread = thread_start(try_source, trial);
    return trial;
}

bool trial_finish(struct trial *trial, void **link, struct error *err)
{
    const pthread_t thread = trial->thread;

    pthread_mutex_lock(&lock);
    while (!trial->done && clock_monotonic_ms() < trial->deadline_ms)
        clock_wait_until(&trial->ended, &lock, trial->deadline_ms);
    const bool done = trial->done;
    trial->abandoned = !done;
    pthread_mutex_unlock(&lock);
    if (!done) {
        pthread_detach(thread);
        return error_set(err, ERR_BUSY, "no answer came in %d seconds", TRIAL_PATIENCE_MS / 1000);
    }
    pthread_join(thread, NULL);
    const bool opened = trial->opened;
    *link = trial->link;
    *err = trial->err;
    trial_free(trial);
    return opened;
}
