#include "server/schedule/appetite.h"

#include <limits.h>
#include <string.h>

#include "server/schedule/match.h"

static void add_device(struct appetite *appetite, const struct device *device)
{
    const uint32_t mib = (uint32_t)LESSER(device->memory_bytes / MIB + 1, UINT32_MAX);
    const size_t machine_size = strlen(device->machine) + 1;

    if (device->kind == DEVICE_CUDA) {
        appetite->arch = GREATER(appetite->arch, device->arch);
        appetite->driver = GREATER(appetite->driver, device->driver);
        appetite->gpu_mib = GREATER(appetite->gpu_mib, mib);
    } else if (device->kind == DEVICE_CPU) {
        appetite->machine[0] = '\0';
        if (!appetite->cpu_mib && machine_size <= sizeof appetite->machine)
            memcpy(appetite->machine, device->machine, machine_size);
        appetite->cpu_mib = GREATER(appetite->cpu_mib, mib);
    }
}

struct appetite appetite_of(const struct sync_request *request, uint32_t hungry)
{
    struct appetite appetite = {0};

    for (int i = 0; i < request->device_count; i++)
        if (hungry >> i & 1)
            add_device(&appetite, &request->devices[i].device);
    appetite.bundle_formats = appetite.gpu_mib || appetite.cpu_mib ? request->bundle_formats : 0;
    return appetite;
}

struct appetite appetite_for_all(void)
{
    return (struct appetite){UINT32_MAX, INT_MAX, INT_MAX, UINT32_MAX, UINT32_MAX, ""};
}

static bool matches(const struct appetite *appetite, const struct offer *offer,
                    const struct device *device)
{
    return device->memory_bytes && match_device(offer->manifest, offer->memory_bytes,
                                                appetite->bundle_formats, device) == MATCH_YES;
}

bool appetite_suits(const struct appetite *appetite, const struct offer *offer)
{
    struct device device = {.kind = DEVICE_CUDA,
                            .arch = appetite->arch,
                            .driver = appetite->driver,
                            .memory_bytes = appetite->gpu_mib * MIB};

    if (matches(appetite, offer, &device))
        return true;
    if (!appetite->cpu_mib || !offer->manifest->machine)
        return false;
    device.kind = DEVICE_CPU;
    device.memory_bytes = appetite->cpu_mib * MIB;
    text_copy_printable(device.machine, sizeof device.machine,
                        appetite->machine[0] ? appetite->machine : offer->manifest->machine);
    return matches(appetite, offer, &device);
}
