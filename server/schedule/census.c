#include "server/schedule/census.h"

#include <stdlib.h>

#include "server/schedule/bars.h"

static bool is_of_class(const struct device_class *class, const struct host_row *host,
                        const struct device *device)
{
    return class->bundle_formats == host->bundle_formats && class->device.kind == device->kind &&
           class->device.arch == device->arch && class->device.driver == device->driver &&
           text_equal(class->device.machine, device->machine);
}

static bool is_same(const struct census *census, const struct origin *a, const struct origin *b)
{
    return a->account_id == b->account_id &&
           (census->independence == INDEPENDENCE_ACCOUNT || text_equal(a->network, b->network));
}

static void add_member(struct census *census, struct device_class *class, struct member added)
{
    struct member *weakest = NULL;
    int related = 0;

    for (struct member *member = class->members; member < class->members + class->member_count;
         member++) {
        if (is_same(census, &member->origin, &added.origin)) {
            member->memory_bytes = GREATER(member->memory_bytes, added.memory_bytes);
            member->is_doubted &= added.is_doubted;
            return;
        }
        related += !quorum_independent(census->independence, &member->origin, &added.origin) &&
                   member->memory_bytes >= added.memory_bytes;
        weakest = weakest && weakest->memory_bytes <= member->memory_bytes ? weakest : member;
    }
    /* One network's many accounts must not crowd out another network's one. */
    if (related >= 2)
        return;
    if (class->member_count < CLASS_MEMBERS)
        class->members[class->member_count++] = added;
    else if (weakest && weakest->memory_bytes < added.memory_bytes)
        *weakest = added;
}

bool census_begin(struct census *census, struct db *db, struct error *err)
{
    census_free(census);
    return db_bars(db, &census->bars, &census->bar_count, err);
}

void census_free(struct census *census)
{
    free(census->classes);
    free(census->bars);
    *census = (struct census){.independence = census->independence};
}

static bool may_work(struct census *census, const struct sighting *sighting)
{
    if (bars_match(census->bars, census->bar_count, &sighting->host, &sighting->device)) {
        census->barred_count++;
        return false;
    }
    if (sighting->rest_left_ms &&
        (!census->resting_count++ || sighting->rest_left_ms < census->least_rest_ms))
        census->least_rest_ms = sighting->rest_left_ms;
    return !sighting->rest_left_ms;
}

void census_add(void *context, const struct sighting *sighting)
{
    struct census *census = context;
    const struct host_row *host = &sighting->host;
    const struct device *device = &sighting->device;
    int place = 0;

    if (census->only_host_id && host->id != census->only_host_id)
        return;
    census->device_count++;
    if (!may_work(census, sighting))
        return;
    while (place < census->class_count && !is_of_class(&census->classes[place], host, device))
        place++;
    if (place == CENSUS_MAX_CLASSES) {
        census->is_partial = true;
        return;
    }
    if (place == census->class_count) {
        census->classes =
            memory_grow(census->classes, census->class_count++, sizeof *census->classes);
        census->classes[place] = (struct device_class){host->bundle_formats, .device = *device};
    }
    add_member(census, &census->classes[place],
               (struct member){host->origin, device->memory_bytes, sighting->is_doubted});
}
