#include "common/device.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "common/ram.h"

const char *const device_kind_names[] = {"cuda", "cpu", "other", NULL};

static void read_cpu_model(char model[NAME_BYTES])
{
    FILE *info = fopen("/proc/cpuinfo", "re");
    char line[256];

    while (info && fgets(line, sizeof line, info)) {
        const char *colon = strstr(line, ": ");

        if (colon && text_starts_with(line, "model name")) {
            line[strcspn(line, "\n")] = '\0';
            text_copy_printable(model, NAME_BYTES, colon + 2);
            break;
        }
    }
    if (info)
        fclose(info);
}

void device_name_machine(struct device *device)
{
    struct utsname system;

    if (uname(&system) == 0)
        text_copy_printable(device->machine, sizeof device->machine, system.machine);
}

struct device device_of_cpu(void)
{
    struct device device = {.id = CPU_DEVICE_ID, .kind = DEVICE_CPU, .model = "CPU"};

    device_name_machine(&device);
    read_cpu_model(device.model);
    device.memory_bytes = ram_offered_bytes();
    return device;
}

int device_cpu_threads(void)
{
    return (int)LESSER(GREATER(sysconf(_SC_NPROCESSORS_ONLN), 1), CPU_MAX_THREADS);
}

json_t *device_to_json(const struct device *device)
{
    json_t *json =
        json_pack("{ss ss ss sI}", "id", device->id, "kind", device_kind_names[device->kind],
                  "model", device->model, "memory", (json_int_t)device->memory_bytes);

    if (device->kind == DEVICE_CUDA)
        json_object_update_new(
            json, json_pack("{si si}", "arch", device->arch, "driver", device->driver));
    if (device->kind != DEVICE_CUDA || device->machine[0])
        json_object_set_new(json, "machine", json_string(device->machine));
    return json;
}

bool device_from_json(const json_t *json, struct device *device, struct error *err)
{
    const char *kind;

    *device = (struct device){.kind = DEVICE_OTHER};
    if (!json_get_text(json, "id", device->id, sizeof device->id, err) ||
        !json_get_string(json, "kind", &kind, err) ||
        !json_get_text(json, "model", device->model, sizeof device->model, err) ||
        !json_get_integer(json, "memory", 0, INT64_MAX, &device->memory_bytes, err))
        return false;
    if (text_equal(kind, device_kind_names[DEVICE_CPU])) {
        device->kind = DEVICE_CPU;
        return json_get_text(json, "machine", device->machine, sizeof device->machine, err);
    }
    if (!text_equal(kind, device_kind_names[DEVICE_CUDA]))
        return true;
    device->kind = DEVICE_CUDA;
    text_copy_printable(device->machine, sizeof device->machine, json_string_at(json, "machine"));
    return json_get_int(json, "arch", 0, INT32_MAX, &device->arch, err) &&
           json_get_int(json, "driver", 0, INT32_MAX, &device->driver, err);
}

struct word device_driver_name(int driver)
{
    return word_printf("%d.%d", driver / 1000, driver % 1000 / 10);
}
