#include "agent/idle/desktop/watch.h"

#include "agent/idle/desktop/display.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"

#define PING_PATIENCE_MS 1000
#define RETRY_MS 500
#define REOPEN_FIRST_MS 50

struct watch {
    void *link; /* the thread's own */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    const struct source *source; /* only the thread changes it */
    enum activity activity;
    int64_t trusted_until_ms; /* the server's next answer is overdue from then on */
    bool has_news, winds_down;
    bool owes_active; /* so that a slow agent still hears of a short spell of input */
};

static void publish(struct watch *watch, const struct source *source, enum activity activity)
{
    pthread_mutex_lock(&watch->lock);
    watch->source = source;
    watch->activity = activity;
    watch->trusted_until_ms = clock_monotonic_ms() + WATCH_REPEAT_MS + PING_PATIENCE_MS;
    watch->owes_active |= activity == ACTIVITY_ACTIVE;
    watch->has_news = true;
    pthread_cond_signal(&watch->changed);
    pthread_mutex_unlock(&watch->lock);
}

/* Returns when the link is lost. Each repeat comes straight after an answer from the server. */
static void follow_link(struct watch *watch, const struct source *source)
{
    int64_t ping_at_ms = clock_monotonic_ms() + WATCH_REPEAT_MS;
    bool was_idle = false, idle;

    for (;;) {
        const int64_t wait_ms = ping_at_ms - clock_monotonic_ms();
        const bool pings = wait_ms <= 0;

        if ((pings && !source->ping(watch->link)) ||
            !source->listen(watch->link, pings ? 0 : (int)wait_ms, &idle))
            return;
        if (!pings && idle == was_idle)
            continue;
        publish(watch, source, idle ? ACTIVITY_IDLE : ACTIVITY_ACTIVE);
        was_idle = idle;
        ping_at_ms = clock_monotonic_ms() + WATCH_REPEAT_MS;
    }
}

/* A lost link is not yet a logout: a shell restarts, a bus dies, a server drops a client. Returns
 * NULL only if the display server has gone. */
static const struct source *reopen(struct watch *watch)
{
    struct error err;

    for (int64_t wait_ms = REOPEN_FIRST_MS;; wait_ms = LESSER(2 * wait_ms, WATCH_REPEAT_MS)) {
        clock_sleep_ms(wait_ms);
        if (!display_answers(&err) && err.code == ERR_GONE)
            return NULL;
        for (int i = 0; i < SOURCE_COUNT; i++)
            if (sources[i]->open(&watch->link, &err)) {
                log_line("Watching again, through %s.", sources[i]->mechanism);
                return sources[i];
            }
    }
}

static void *follow(void *context)
{
    struct watch *watch = context;

    for (const struct source *source = watch->source; source; source = reopen(watch)) {
        follow_link(watch, source);
        publish(watch, source, ACTIVITY_ACTIVE);
        source->close(watch->link);
        log_line("Lost touch with %s.", source->mechanism);
    }
    publish(watch, watch->source, ACTIVITY_ENDED);
    return NULL;
}

struct watch *watch_start(const struct source *source, void *link)
{
    struct watch *watch = memory_new(1, sizeof *watch);

    watch->link = link;
    pthread_mutex_init(&watch->lock, NULL);
    clock_init_condition(&watch->changed);
    publish(watch, source, ACTIVITY_ACTIVE);
    pthread_detach(thread_start(follow, watch));
    return watch;
}

static enum activity judge(const struct watch *watch, int64_t now_ms)
{
    if (watch->activity == ACTIVITY_IDLE &&
        (watch->owes_active || watch->winds_down || now_ms >= watch->trusted_until_ms))
        return ACTIVITY_ACTIVE;
    return watch->activity;
}

struct sighting watch_next(struct watch *watch, bool retries)
{
    const int64_t now_ms = clock_monotonic_ms();

    pthread_mutex_lock(&watch->lock);
    /* While the server answers, the thread sets the pace. */
    int64_t due_ms =
        now_ms < watch->trusted_until_ms ? watch->trusted_until_ms : now_ms + WATCH_REPEAT_MS;
    if (retries)
        due_ms = LESSER(due_ms, now_ms + RETRY_MS);
    while (!watch->has_news && clock_monotonic_ms() < due_ms)
        clock_wait_until(&watch->changed, &watch->lock, due_ms);
    const struct sighting sighting = {judge(watch, clock_monotonic_ms()), watch->source};
    watch->has_news = watch->owes_active && watch->activity == ACTIVITY_IDLE;
    watch->owes_active = false;
    pthread_mutex_unlock(&watch->lock);
    return sighting;
}

void watch_wind_down(struct watch *watch)
{
    pthread_mutex_lock(&watch->lock);
    watch->winds_down = watch->has_news = true;
    pthread_cond_signal(&watch->changed);
    pthread_mutex_unlock(&watch->lock);
}
