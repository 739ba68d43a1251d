/* The one thread that writes to the database. It applies whatever changes are waiting in a single
 * transaction, so they share the cost of one sync to disk, and it tells nobody of a change until
 * that has been committed. A change that fails is undone alone. */
#pragma once

#include "server/schedule/schedule.h"

typedef bool change_function(struct schedule *schedule, void *context, struct error *err);

struct change {
    change_function *apply;
    /* Called once, with `ok` and `err` set: on the writer's thread, in the order applied. */
    void (*done)(struct change *change);
    void *context;
    /* Once it has changed a row, only the database can fail it. So it needs no savepoint, which
     * would copy every page that it touches. */
    bool is_refused_early;
    bool ok;
    struct error err;
    struct news news;
    struct change *next;
};

/* Hears each committed change's news, just before its `done`. */
typedef void news_listener(void *context, const struct news *news);

struct writer;

/* The schedule has been started, and is the writer's until writer_stop. */
struct writer *writer_start(struct schedule *schedule, news_listener *listener, void *context);
/* Finishes what is waiting first. */
void writer_stop(struct writer *writer);
/* If too much is waiting, the change fails at once with ERR_BUSY. */
void writer_submit(struct writer *writer, struct change *change);
/* Submits a change, and waits for it. */
bool writer_run(struct writer *writer, change_function *apply, void *context, struct error *err);
/* Answers news of a long log, once most of it has been copied. The log starts afresh only if none
 * is left, so the writer copies the rest after its next commit. */
void writer_end_backfill(struct writer *writer);
/* The project's clock. Any thread may ask. */
int64_t writer_now_clock(const struct writer *writer);
