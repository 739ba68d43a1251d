#include "server/survey.h"

#include <pthread.h>
#include <stdlib.h>

#include "common/clock.h"

#define QUICK_DEVICES 1000
#define HOSTS_A_STEP 10000
#define REFRESH_MS 60000
#define STALE_MS (INT64_C(5) * REFRESH_MS)

struct survey {
    enum independence independence;

    pthread_mutex_t lock;
    struct census whole;
    int64_t taken_ms; /* or 0 */
    bool is_wanted;

    /* The keeper's own. */
    struct census next;
    int64_t last_host_id;
};

struct survey *survey_new(enum independence independence)
{
    return memory_copy(&(struct survey){independence, .lock = PTHREAD_MUTEX_INITIALIZER,
                                        .next.independence = independence},
                       sizeof(struct survey));
}

void survey_free(struct survey *survey)
{
    census_free(&survey->whole);
    census_free(&survey->next);
    free(survey);
}

/* Claims nothing until there is a whole census. */
static bool ask_whole(struct survey *survey, struct db *db, const struct batch_row *batch,
                      const struct manifest *manifest, struct obstacle *obstacle, struct error *err)
{
    pthread_mutex_lock(&survey->lock);
    const int64_t age_ms = survey->taken_ms ? clock_monotonic_ms() - survey->taken_ms : INT64_MAX;

    survey->is_wanted |= age_ms > REFRESH_MS;
    *obstacle = (struct obstacle){0};
    const bool ok = age_ms > STALE_MS || survey->whole.is_partial ||
                    obstacle_find(db, &survey->whole, batch, manifest, obstacle, err);
    pthread_mutex_unlock(&survey->lock);
    return ok;
}

bool survey_find_obstacle(struct survey *survey, struct db *db, struct census *quick,
                          const struct batch_row *batch, const struct manifest *manifest,
                          struct obstacle *obstacle, struct error *err)
{
    quick->independence = survey->independence;
    if (batch->state == BATCH_RUNNING && !quick->device_count &&
        !(census_begin(quick, db, err) &&
          db_devices_online(db, QUICK_DEVICES, census_add, quick, err)))
        return false;
    return obstacle_find(db, quick, batch, manifest, obstacle, err) &&
           (!obstacle->is_of_fleet || quick->device_count < QUICK_DEVICES ||
            ask_whole(survey, db, batch, manifest, obstacle, err));
}

bool survey_step(struct survey *survey, struct db *db, bool *has_more, struct error *err)
{
    pthread_mutex_lock(&survey->lock);
    const bool is_wanted = survey->is_wanted;
    pthread_mutex_unlock(&survey->lock);

    if (!is_wanted)
        return true;
    if ((!survey->last_host_id && !census_begin(&survey->next, db, err)) ||
        !db_devices_online_after(db, &survey->last_host_id, HOSTS_A_STEP, census_add, &survey->next,
                                 err))
        return false;
    if (survey->last_host_id)
        return *has_more = true;
    pthread_mutex_lock(&survey->lock);
    census_free(&survey->whole);
    survey->whole = survey->next;
    survey->taken_ms = clock_monotonic_ms();
    survey->is_wanted = false;
    pthread_mutex_unlock(&survey->lock);
    survey->next = (struct census){.independence = survey->independence};
    return true;
}
