#include "server/logs.h"

#include <pthread.h>
#include <stdlib.h>

struct run_log {
    int64_t batch_id; /* 0 while the place is free */
    int64_t version, used_ms;
    int64_t task, attempt;
    bool is_paused;
    struct log_tail tails[LOG_STREAMS];
    struct log_waiter waiters[LOGS_MOST_WAITERS];
    int waiter_count;
};

struct logs {
    pthread_mutex_t lock;
    int64_t last_version;
    bool is_closed;
    struct run_log runs[LOGS_MOST_RUNS];
};

struct logs *logs_new(void)
{
    struct logs *logs = memory_new(1, sizeof *logs);

    pthread_mutex_init(&logs->lock, NULL);
    return logs;
}

static void release_waiters(struct run_log *run)
{
    for (int i = 0; i < run->waiter_count; i++)
        run->waiters[i].release(run->waiters[i].context);
    run->waiter_count = 0;
}

static void clear(struct run_log *run)
{
    release_waiters(run);
    for (int i = 0; i < LOG_STREAMS; i++)
        log_tail_clear(&run->tails[i]);
    *run = (struct run_log){0};
}

void logs_free(struct logs *logs)
{
    for (int i = 0; i < LOGS_MOST_RUNS; i++)
        clear(&logs->runs[i]);
    free(logs);
}

static struct run_log *find(struct logs *logs, int64_t batch_id)
{
    for (int i = 0; i < LOGS_MOST_RUNS; i++)
        if (logs->runs[i].batch_id == batch_id)
            return &logs->runs[i];
    return NULL;
}

static struct run_log *use(struct logs *logs, int64_t batch_id, int64_t now_ms)
{
    struct run_log *run = find(logs, batch_id);

    if (!run) {
        run = logs->runs;
        for (int i = 1; i < LOGS_MOST_RUNS; i++)
            run = logs->runs[i].used_ms < run->used_ms ? &logs->runs[i] : run;
        clear(run);
        run->batch_id = batch_id;
        run->version = ++logs->last_version;
    }
    run->used_ms = now_ms;
    return run;
}

bool logs_are_empty(struct logs *logs)
{
    bool are_empty = true;

    pthread_mutex_lock(&logs->lock);
    for (int i = 0; are_empty && i < LOGS_MOST_RUNS; i++)
        are_empty = !logs->runs[i].batch_id;
    pthread_mutex_unlock(&logs->lock);
    return are_empty;
}

static void note_change(struct logs *logs, struct run_log *run)
{
    run->version = ++logs->last_version;
    release_waiters(run);
}

void logs_add(struct logs *logs, int64_t batch_id, const struct log_piece *piece, int64_t now_ms)
{
    pthread_mutex_lock(&logs->lock);
    struct run_log *run = use(logs, batch_id, now_ms);

    for (int i = 0; i < LOG_STREAMS; i++) {
        if (piece->task != run->task || piece->attempt != run->attempt)
            log_tail_clear(&run->tails[i]);
        log_tail_add(&run->tails[i], &piece->parts[i], LOGS_WINDOW_BYTES);
    }
    run->task = piece->task;
    run->attempt = piece->attempt;
    run->is_paused = piece->is_paused;
    note_change(logs, run);
    pthread_mutex_unlock(&logs->lock);
}

void logs_note_change(struct logs *logs, int64_t batch_id)
{
    pthread_mutex_lock(&logs->lock);
    struct run_log *run = find(logs, batch_id);

    if (run)
        note_change(logs, run);
    pthread_mutex_unlock(&logs->lock);
}

int64_t logs_read(struct logs *logs, int64_t batch_id, const struct log_piece *seen,
                  struct arena *arena, struct log_piece *piece, int64_t now_ms)
{
    pthread_mutex_lock(&logs->lock);
    const struct run_log *run = use(logs, batch_id, now_ms);
    const bool goes_on = seen->task == run->task && seen->attempt == run->attempt;
    const int64_t version = run->version;

    *piece = (struct log_piece){run->task, run->attempt, .is_paused = run->is_paused};
    for (int i = 0; i < LOG_STREAMS; i++)
        piece->parts[i] = log_tail_read(&run->tails[i], goes_on ? seen->parts[i].offset : 0,
                                        LOG_PART_MOST_BYTES, arena);
    pthread_mutex_unlock(&logs->lock);
    return version;
}

void logs_await(struct logs *logs, int64_t batch_id, int64_t version, struct log_waiter waiter)
{
    pthread_mutex_lock(&logs->lock);
    struct run_log *run = find(logs, batch_id);

    if (run && run->waiter_count == LOGS_MOST_WAITERS)
        release_waiters(run);
    if (run && run->version == version && !logs->is_closed)
        run->waiters[run->waiter_count++] = waiter;
    else
        waiter.release(waiter.context);
    pthread_mutex_unlock(&logs->lock);
}

void logs_pass_time(struct logs *logs, int64_t now_ms)
{
    pthread_mutex_lock(&logs->lock);
    logs->is_closed |= now_ms == INT64_MAX;
    for (struct run_log *run = logs->runs; run < logs->runs + LOGS_MOST_RUNS; run++) {
        if (run->waiter_count && run->waiters[0].until_ms <= now_ms)
            release_waiters(run);
        if (run->batch_id && now_ms - run->used_ms > LOGS_KEPT_MS)
            clear(run);
    }
    pthread_mutex_unlock(&logs->lock);
}
