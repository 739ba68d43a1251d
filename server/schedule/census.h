/* What the hosts that are online could run, in a size that does not grow with the fleet. Devices
 * that run the same bundles form a class, which keeps the few independent ones with most memory. */
#pragma once

#include "db/bars.h"
#include "server/validate/quorum.h"

/* More than a unit can have tasks that count. */
#define CLASS_MEMBERS 16
#define CENSUS_MAX_CLASSES 1024

struct device_class {
    uint32_t bundle_formats;
    struct device device; /* the first that was seen */
    struct member {
        struct origin origin;
        int64_t memory_bytes;
        bool is_doubted;
    } members[CLASS_MEMBERS];
    int member_count;
};

/* Start from {independence}, and end with census_free. */
struct census {
    enum independence independence;
    int64_t only_host_id; /* the others are not even counted; or 0 */
    struct device_class *classes;
    int class_count;
    struct bar_row *bars; /* see census_begin */
    int bar_count;
    int64_t device_count, barred_count, resting_count;
    int64_t least_rest_ms;
    bool is_partial; /* some device that is online was left out */
};

/* Call before any device is added. */
bool census_begin(struct census *census, struct db *db, struct error *err);
/* A device_visitor, for a struct census. Those that are barred or resting are only counted. */
void census_add(void *census, const struct sighting *sighting);
/* Leaves it empty. */
void census_free(struct census *census);
