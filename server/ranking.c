#include "server/ranking.h"

#include <pthread.h>
#include <stdlib.h>

#define LEAST_ACCOUNTS_KEPT 1000
#define ACCOUNTS_PER_KEPT_MS 10

struct ranking {
    pthread_mutex_t lock;
    struct score *scores;
    int count;
    int64_t until_ms;
};

struct ranking *ranking_new(void)
{
    return memory_copy(&(struct ranking){.lock = PTHREAD_MUTEX_INITIALIZER},
                       sizeof(struct ranking));
}

void ranking_free(struct ranking *ranking)
{
    free(ranking->scores);
    free(ranking);
}

static int compare_scores(const void *first, const void *second)
{
    const struct score *a = first, *b = second;

    if (a->credit != b->credit)
        return a->credit > b->credit ? -1 : 1;
    return (a->account_id > b->account_id) - (a->account_id < b->account_id);
}

static bool refresh(struct ranking *ranking, struct db *db, int64_t now_ms, struct error *err)
{
    if (now_ms < ranking->until_ms)
        return true;
    free(ranking->scores);
    if (!db_scores(db, &ranking->scores, &ranking->count, err))
        return false;
    if (ranking->count)
        qsort(ranking->scores, (size_t)ranking->count, sizeof *ranking->scores, compare_scores);
    if (ranking->count >= LEAST_ACCOUNTS_KEPT)
        ranking->until_ms = now_ms + ranking->count / ACCOUNTS_PER_KEPT_MS;
    return true;
}

static int rank_of(const struct ranking *ranking, int64_t credit)
{
    int low = 0, high = ranking->count;

    while (low < high) {
        const int middle = low + (high - low) / 2;

        if (ranking->scores[middle].credit > credit)
            low = middle + 1;
        else
            high = middle;
    }
    return low + 1;
}

bool ranking_read(struct ranking *ranking, struct db *db, int64_t monotonic_ms,
                  struct ranking_page *page, struct error *err)
{
    pthread_mutex_lock(&ranking->lock);
    const bool ok = refresh(ranking, db, monotonic_ms, err);

    page->total = ranking->count;
    page->count = (int)LESSER(GREATER(ranking->count - page->first, 0), page->most);
    for (int i = 0; i < page->count; i++) {
        const struct score *score = &ranking->scores[page->first + i];

        page->placings[i] = (struct placing){*score, rank_of(ranking, score->credit)};
    }
    pthread_mutex_unlock(&ranking->lock);
    return ok;
}

bool ranking_find(struct ranking *ranking, struct db *db, int64_t monotonic_ms, int64_t credit,
                  int *rank, int *total, struct error *err)
{
    pthread_mutex_lock(&ranking->lock);
    const bool ok = refresh(ranking, db, monotonic_ms, err);

    *rank = rank_of(ranking, credit);
    /* The account's first credit may be newer than the ranking. */
    *total = GREATER(ranking->count, credit > 0 ? *rank : 0);
    pthread_mutex_unlock(&ranking->lock);
    return ok;
}
