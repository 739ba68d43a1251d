#include "server/health.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/log.h"
#include "server/server.h"

/* So that strangers cannot keep the disk busy. */
#define VERDICT_LIFE_MS 1000
#define STUCK_MS 3000

struct asker {
    struct request *request;
    const char *problem;
    struct asker *next;
};

struct health {
    pthread_mutex_t lock;
    struct change trial;
    bool is_trying;
    int64_t tried_ms;
    const char *problem; /* the verdict: NULL if all is well */
    int64_t verdict_until_ms;
    struct asker *askers;
};

struct health *health_new(void)
{
    struct health *health = memory_new(1, sizeof *health);

    pthread_mutex_init(&health->lock, NULL);
    return health;
}

static void give_verdict(struct health *health, const char *problem, int64_t until_ms)
{
    health->problem = problem;
    health->verdict_until_ms = until_ms;
    for (struct asker *asker; (asker = health->askers);) {
        health->askers = asker->next;
        asker->problem = problem;
        request_resume(asker->request);
    }
}

static bool save_clock(struct schedule *schedule, void *unused, struct error *err)
{
    (void)unused;
    return schedule_save(schedule, err);
}

static void on_tried(struct change *trial)
{
    struct health *health = trial->context;

    if (!trial->ok)
        log_line("The health check failed: %s", trial->err.message);
    pthread_mutex_lock(&health->lock);
    health->is_trying = false;
    give_verdict(health, trial->ok ? NULL : "the server cannot commit; its log says why",
                 clock_monotonic_ms() + VERDICT_LIFE_MS);
    pthread_mutex_unlock(&health->lock);
}

void health_release_overdue(struct health *health, int64_t now_ms)
{
    pthread_mutex_lock(&health->lock);
    if (health->is_trying && now_ms - health->tried_ms >= STUCK_MS)
        give_verdict(health, "the server's writer is stuck", INT64_MAX);
    pthread_mutex_unlock(&health->lock);
}

static bool tell(struct request *request, struct error *err)
{
    const char *problem = ((struct asker *)request->state)->problem;

    return problem ? error_set(err, ERR_BUSY, "%s", problem)
                   : reply_json(request, 200, json_pack("{ss}", "status", "ok"));
}

bool health_answer(struct health *health, struct request *request, struct error *err)
{
    struct asker *asker = request_new_state(request, sizeof *asker, free);
    const int64_t now_ms = clock_monotonic_ms();

    pthread_mutex_lock(&health->lock);
    *asker = (struct asker){request, health->problem, health->askers};
    const bool is_known = now_ms < health->verdict_until_ms;
    const bool is_parked = !is_known && request_park(request, tell, err);
    const bool must_try = is_parked && !health->is_trying;
    if (is_parked)
        health->askers = asker;
    if (must_try) {
        health->is_trying = true;
        health->tried_ms = now_ms;
        health->trial = (struct change){save_clock, on_tried, .context = health};
    }
    pthread_mutex_unlock(&health->lock);
    if (must_try)
        writer_submit(request->server->writer, &health->trial);
    return is_known ? tell(request, err) : is_parked;
}
