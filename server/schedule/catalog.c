#include "server/schedule/catalog.h"

#include <pthread.h>
#include <stdlib.h>

#include "db/bundles.h"

#define BUCKETS 1024
/* Far longer than a request that has just found a manifest goes on using it. */
#define FORGOTTEN_KEPT_MS 3600000

struct entry {
    struct entry *next;
    int64_t bundle_id;
    struct manifest *manifest;
    int64_t forgotten_ms;
};

struct catalog {
    pthread_mutex_t lock;
    struct entry *buckets[BUCKETS];
    struct entry *forgotten; /* the latest first */
};

struct catalog *catalog_new(void)
{
    struct catalog *catalog = memory_new(1, sizeof *catalog);

    pthread_mutex_init(&catalog->lock, NULL);
    return catalog;
}

static void free_entries(struct entry *entry)
{
    for (struct entry *next; entry; entry = next) {
        next = entry->next;
        manifest_free(entry->manifest);
        free(entry);
    }
}

void catalog_free(struct catalog *catalog)
{
    for (int i = 0; catalog && i < BUCKETS; i++)
        free_entries(catalog->buckets[i]);
    if (catalog)
        free_entries(catalog->forgotten);
    free(catalog);
}

static struct entry *load(struct db *db, int64_t bundle_id, struct entry **bucket,
                          struct error *err)
{
    struct manifest *manifest;
    struct text text = {0};
    const bool ok =
        db_bundle_texts(db, bundle_id, &text, NULL, err) && manifest_parse(&text, &manifest, err);

    text_free(&text);
    if (!ok) {
        error_record(err, ERR_STORE, "a stored manifest is damaged: %s", err->message);
        return NULL;
    }
    return *bucket =
               memory_copy(&(struct entry){*bucket, bundle_id, manifest, 0}, sizeof(struct entry));
}

bool catalog_get(struct catalog *catalog, struct db *db, int64_t bundle_id,
                 const struct manifest **manifest, struct error *err)
{
    struct entry **bucket = &catalog->buckets[bundle_id % BUCKETS];

    pthread_mutex_lock(&catalog->lock);
    const struct entry *entry = *bucket;
    while (entry && entry->bundle_id != bundle_id)
        entry = entry->next;
    if (!entry)
        entry = load(db, bundle_id, bucket, err);
    pthread_mutex_unlock(&catalog->lock);
    *manifest = entry ? entry->manifest : NULL;
    return entry != NULL;
}

void catalog_forget(struct catalog *catalog, int64_t bundle_id, int64_t now_ms)
{
    struct entry **place = &catalog->buckets[bundle_id % BUCKETS];

    pthread_mutex_lock(&catalog->lock);
    while (*place && (*place)->bundle_id != bundle_id)
        place = &(*place)->next;
    struct entry *entry = *place;
    if (entry) {
        *place = entry->next;
        entry->next = catalog->forgotten;
        entry->forgotten_ms = now_ms;
        catalog->forgotten = entry;
    }
    for (place = &catalog->forgotten;
         *place && now_ms - (*place)->forgotten_ms < FORGOTTEN_KEPT_MS;)
        place = &(*place)->next;
    free_entries(*place);
    *place = NULL;
    pthread_mutex_unlock(&catalog->lock);
}

bool catalog_of_unit(struct catalog *catalog, struct db *db, int64_t unit_id,
                     struct batch_row *batch, const struct manifest **manifest, struct error *err)
{
    return db_batch_get(db, UNIT_BATCH(unit_id), batch, err) &&
           catalog_get(catalog, db, batch->bundle_id, manifest, err);
}
