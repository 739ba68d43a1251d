#include "server/writer.h"

#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/thread.h"
#include "server/metrics.h"

#define MOST_WAITING 4096
/* A transaction takes no more changes after this long, so that its first is not kept waiting. */
#define GROUP_LONGEST_MS 50
/* A commit costs as much as several small syncs. So while changes come in crowds, transactions
 * begin at least this far apart. A lone caller is never kept waiting. */
#define GROUP_SPACING_MS 5
/* So that a damaged row fails one host's syncs, and not again and again those beside them. */
#define WARY_MS 600000
/* 32 MiB. A page that changes often then reaches the database once for many commits. */
#define LONG_LOG_PAGES 8192

struct writer {
    struct schedule *schedule;
    news_listener *listener;
    void *context;
    int64_t clock_offset_ms;
    int64_t wary_clock; /* until then, every change has a savepoint */
    int log_pages;
    atomic_bool has_backfill_ended;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t arrived;
    struct change *first, **last;
    int waiting;
    bool is_stopping;
};

int64_t writer_now_clock(const struct writer *writer)
{
    return clock_monotonic_ms() + writer->clock_offset_ms;
}

static struct change *take(struct writer *writer, bool waits)
{
    pthread_mutex_lock(&writer->lock);
    while (waits && !writer->first && !writer->is_stopping)
        pthread_cond_wait(&writer->arrived, &writer->lock);
    struct change *change = writer->first;
    if (change) {
        writer->first = change->next;
        writer->last = writer->first ? writer->last : &writer->first;
        metrics_set(METRIC_CHANGES_WAITING, --writer->waiting);
        change->next = NULL;
    }
    pthread_mutex_unlock(&writer->lock);
    return change;
}

/* Fails only if the whole transaction is lost. */
static bool apply(struct writer *writer, struct change *change, struct error *err)
{
    struct schedule *schedule = writer->schedule;
    const bool has_mark = !change->is_refused_early || schedule->now_clock < writer->wary_clock;
    const int64_t changed_before = db_rows_changed(schedule->db);

    if (has_mark && !db_mark(schedule->db, err))
        return false;
    change->ok = change->apply(schedule, change->context, &change->err) &&
                 schedule_end_change(schedule, &change->err);
    if (change->ok) {
        change->news = schedule->news;
        schedule->news = (struct news){0};
        return !has_mark || db_keep_since_mark(schedule->db, err);
    }
    schedule_undo_change(schedule);
    if (has_mark ? db_undo_to_mark(schedule->db, err)
                 : change->err.code != ERR_STORE && db_rows_changed(schedule->db) == changed_before)
        return true;
    writer->wary_clock = schedule->now_clock + WARY_MS;
    *err = change->err;
    return error_recode(err, ERR_STORE);
}

static bool commit_group(struct writer *writer, struct change *change, struct error *err)
{
    struct schedule *schedule = writer->schedule;
    const int64_t changed_before = db_rows_changed(schedule->db);

    schedule->now_clock = writer_now_clock(writer);
    schedule->wall_ms = clock_wall_ms();
    if (!db_begin(schedule->db, err))
        return false;
    for (; change; change = change->next) {
        if (!apply(writer, change, err))
            return false;
        if (writer_now_clock(writer) - schedule->now_clock < GROUP_LONGEST_MS)
            change->next = take(writer, false);
    }
    /* An idle server leaves its disk alone. */
    return (db_rows_changed(schedule->db) == changed_before || schedule_save(schedule, err)) &&
           db_commit(schedule->db, err);
}

static void tend_log(struct writer *writer)
{
    const bool was_long = writer->log_pages >= LONG_LOG_PAGES;
    struct error unused; /* the backfill meets the same trouble, and logs it */

    if (!was_long)
        writer->log_pages += db_take_pages_written(writer->schedule->db);
    if (!was_long && writer->log_pages >= LONG_LOG_PAGES)
        writer->listener(writer->context, &(struct news){.has_long_log = true});
    if (atomic_exchange(&writer->has_backfill_ended, false)) {
        db_backfill(writer->schedule->db, &unused);
        db_take_pages_written(writer->schedule->db);
        writer->log_pages = 0;
    }
}

void writer_end_backfill(struct writer *writer)
{
    writer->has_backfill_ended = true;
}

static void *write_changes(void *context)
{
    struct writer *writer = context;
    struct error err;

    for (struct change *change, *next; (change = take(writer, true));) {
        const bool committed = commit_group(writer, change, &err), was_crowded = change->next;

        metrics_add(committed ? METRIC_COMMITS : METRIC_COMMITS_FAILED, 1);
        if (!committed) {
            db_rollback(writer->schedule->db);
            schedule_forget(writer->schedule);
        }
        for (; change; change = next) {
            next = change->next;
            if (!committed) {
                change->ok = false;
                change->err = err;
            }
            if (change->ok)
                writer->listener(writer->context, &change->news);
            news_free(&change->news);
            change->done(change);
        }
        tend_log(writer);
        if (was_crowded)
            clock_sleep_ms(GREATER(
                writer->schedule->now_clock + GROUP_SPACING_MS - writer_now_clock(writer), 0));
    }
    return NULL;
}

struct writer *writer_start(struct schedule *schedule, news_listener *listener, void *context)
{
    struct writer *writer = memory_new(1, sizeof *writer);

    *writer = (struct writer){schedule,
                              listener,
                              context,
                              schedule->now_clock - clock_monotonic_ms(),
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .arrived = PTHREAD_COND_INITIALIZER,
                              .last = &writer->first};
    writer->thread = thread_start(write_changes, writer);
    return writer;
}

void writer_stop(struct writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    writer->is_stopping = true;
    pthread_cond_signal(&writer->arrived);
    pthread_mutex_unlock(&writer->lock);
    pthread_join(writer->thread, NULL);
    free(writer);
}

void writer_submit(struct writer *writer, struct change *change)
{
    change->next = NULL;
    change->news = (struct news){0};
    pthread_mutex_lock(&writer->lock);
    const bool has_room = writer->waiting < MOST_WAITING;
    if (has_room) {
        *writer->last = change;
        writer->last = &change->next;
        metrics_set(METRIC_CHANGES_WAITING, ++writer->waiting);
        pthread_cond_signal(&writer->arrived);
    }
    pthread_mutex_unlock(&writer->lock);
    if (!has_room) {
        change->ok = error_set(&change->err, ERR_BUSY,
                               "the server is overloaded: it is at its limit of %d waiting changes",
                               MOST_WAITING);
        change->done(change);
    }
}

struct awaited_change {
    struct change change;
    sem_t finished;
};

static void post_finished(struct change *change)
{
    sem_post(&((struct awaited_change *)change)->finished);
}

bool writer_run(struct writer *writer, change_function *function, void *context, struct error *err)
{
    struct awaited_change awaited = {.change = {function, post_finished, .context = context}};

    sem_init(&awaited.finished, 0, 0);
    writer_submit(writer, &awaited.change);
    while (sem_wait(&awaited.finished) != 0 && errno == EINTR)
        continue;
    sem_destroy(&awaited.finished);
    if (!awaited.change.ok)
        *err = awaited.change.err;
    return awaited.change.ok;
}
