#include "server/http/workers.h"

#include <stdlib.h>

#include "common/thread.h"

#define THREADS 4

struct workers {
    void (*work)(struct request *request);
    pthread_t threads[THREADS];
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct request *first, **last;
    bool is_stopping;
};

static struct request *take(struct workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    while (!workers->first && !workers->is_stopping)
        pthread_cond_wait(&workers->changed, &workers->lock);
    struct request *request = workers->first;
    if (request && !(workers->first = request->next_for_worker))
        workers->last = &workers->first;
    pthread_mutex_unlock(&workers->lock);
    return request;
}

static void *serve(void *context)
{
    struct workers *workers = context;

    for (struct request *request; (request = take(workers));)
        workers->work(request);
    return NULL;
}

struct workers *workers_start(void (*work)(struct request *request))
{
    struct workers *workers = memory_new(1, sizeof *workers);

    *workers = (struct workers){work, .lock = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER, .last = &workers->first};
    for (int i = 0; i < THREADS; i++)
        workers->threads[i] = thread_start(serve, workers);
    return workers;
}

void workers_add(struct workers *workers, struct request *request)
{
    pthread_mutex_lock(&workers->lock);
    *workers->last = request;
    workers->last = &request->next_for_worker;
    pthread_cond_signal(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
}

void workers_stop(struct workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    workers->is_stopping = true;
    pthread_cond_broadcast(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers->threads[i], NULL);
    free(workers);
}
