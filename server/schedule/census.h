/* What the hosts that are online could run, in a size that does not grow with the fleet. Devices
 * that run the same bundles form a class, which keeps the few independent ones with most memory. */
#pragma once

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
    } members[CLASS_MEMBERS];
    int member_count;
};

/* Start from {independence}, and free `classes`. */
struct census {
    enum independence independence;
    struct device_class *classes;
    int class_count;
    int64_t device_count;
    bool is_partial; /* some device that is online was left out */
};

/* A device_visitor, for a struct census. */
void census_add(void *census, const struct host_row *host, const struct device *device);
