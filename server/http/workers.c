#include "server/http/workers.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/thread.h"
#include "server/ring.h"

/* Callers that meet in one share its turns. */
#define QUEUES 256

struct queue {
    struct request *first, *last;
    struct ring turn;
};

struct workers {
    void (*work)(struct request *request);
    int thread_count, niceness;
    pthread_t threads[WORKERS_MOST_THREADS];
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct queue queues[QUEUES];
    struct ring turns; /* of the queues that are not empty */
    bool is_stopping;
};

static struct request *take_turn(struct workers *workers)
{
    struct queue *queue = RING_OWNER(workers->turns.newer, struct queue, turn);
    struct request *request = queue->first;

    ring_leave(&queue->turn);
    if ((queue->first = request->next_for_worker))
        ring_join(&workers->turns, &queue->turn);
    return request;
}

static struct request *take(struct workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    while (ring_is_alone(&workers->turns) && !workers->is_stopping)
        pthread_cond_wait(&workers->changed, &workers->lock);
    struct request *request = ring_is_alone(&workers->turns) ? NULL : take_turn(workers);
    pthread_mutex_unlock(&workers->lock);
    return request;
}

static void *serve(void *context)
{
    struct workers *workers = context;
    const id_t self = (id_t)gettid();

    /* On Linux each thread has a priority of its own. If this is refused, the work is the same. */
    if (workers->niceness)
        setpriority(PRIO_PROCESS, self, getpriority(PRIO_PROCESS, self) + workers->niceness);
    for (struct request *request; (request = take(workers));)
        workers->work(request);
    return NULL;
}

struct workers *workers_start(void (*work)(struct request *request), int thread_count, int niceness)
{
    struct workers *workers = memory_new(1, sizeof *workers);

    *workers =
        (struct workers){work, LESSER(GREATER(thread_count, 1), WORKERS_MOST_THREADS), niceness,
                         .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    ring_start(&workers->turns);
    for (int i = 0; i < workers->thread_count; i++)
        workers->threads[i] = thread_start(serve, workers);
    return workers;
}

void workers_add(struct workers *workers, struct request *request, uint64_t caller)
{
    struct queue *queue = &workers->queues[caller % QUEUES];

    request->next_for_worker = NULL;
    pthread_mutex_lock(&workers->lock);
    if (queue->first) {
        queue->last->next_for_worker = request;
    } else {
        queue->first = request;
        ring_join(&workers->turns, &queue->turn);
    }
    queue->last = request;
    pthread_mutex_unlock(&workers->lock);
    pthread_cond_signal(&workers->changed);
}

void workers_stop(struct workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    workers->is_stopping = true;
    pthread_cond_broadcast(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
    for (int i = 0; i < workers->thread_count; i++)
        pthread_join(workers->threads[i], NULL);
    free(workers);
}
