#include "server/schedule/census.h"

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

void census_add(void *context, const struct host_row *host, const struct device *device)
{
    struct census *census = context;
    int place = 0;

    census->device_count++;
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
               (struct member){host->origin, device->memory_bytes});
}
