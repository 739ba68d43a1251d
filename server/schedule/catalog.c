#include "server/schedule/catalog.h"

#include <pthread.h>
#include <stdlib.h>

#include "db/bundles.h"

#define BUCKETS 1024

struct entry {
    struct entry *next;
    int64_t bundle_id;
    struct manifest *manifest;
};

struct catalog {
    pthread_mutex_t lock;
    struct entry *buckets[BUCKETS];
};

struct catalog *catalog_new(void)
{
    struct catalog *catalog = memory_new(1, sizeof *catalog);

    pthread_mutex_init(&catalog->lock, NULL);
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    for (int i = 0; catalog && i < BUCKETS; i++) {
        for (struct entry *entry = catalog->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            manifest_free(entry->manifest);
            free(entry);
        }
    }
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
               memory_copy(&(struct entry){*bucket, bundle_id, manifest}, sizeof(struct entry));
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

void catalog_forget(struct catalog *catalog, int64_t bundle_id)
{
    struct entry **place = &catalog->buckets[bundle_id % BUCKETS];

    pthread_mutex_lock(&catalog->lock);
    while (*place && (*place)->bundle_id != bundle_id)
        place = &(*place)->next;
    struct entry *entry = *place;
    if (entry) {
        *place = entry->next;
        manifest_free(entry->manifest);
    }
    pthread_mutex_unlock(&catalog->lock);
    free(entry);
}

bool catalog_of_unit(struct catalog *catalog, struct db *db, int64_t unit_id,
                     struct batch_row *batch, const struct manifest **manifest, struct error *err)
{
    return db_batch_get(db, UNIT_BATCH(unit_id), batch, err) &&
           catalog_get(catalog, db, batch->bundle_id, manifest, err);
}
