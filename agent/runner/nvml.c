#include "agent/runner/nvml.h"

#include <dlfcn.h>

#include "common/clock.h"

#define NVML_SUCCESS 0
#define NVML_NOT_FOUND 6
#define NVML_TOO_MANY 7
#define NVML_GPU_SENSOR 0
#define FIRST_LOOK_BACK_US 1000000
/* The library fails outright unless there is room for all. */
#define MOST_ENTRIES 4096

struct nvml_process {
    unsigned pid;
    unsigned long long used_bytes;
    unsigned gpu_instance, compute_instance;
};

struct nvml_load {
    unsigned pid;
    unsigned long long wall_us;
    unsigned sm, memory, encoder, decoder;
};

struct nvml {
    void *device;
    unsigned long long seen_us;
    int (*init)(void);
    const char *(*explain)(int result);
    int (*find)(const char *uuid, void **device);
    int (*processes)(void *device, unsigned *count, struct nvml_process *list);
    int (*loads)(void *device, struct nvml_load *list, unsigned *count,
                 unsigned long long since_us);
    int (*rates)(void *device, unsigned gpu_and_memory[2]);
    int (*encoder)(void *device, unsigned *percent, unsigned *period_us);
    int (*decoder)(void *device, unsigned *percent, unsigned *period_us);
    int (*memory)(void *device, unsigned long long total_free_used[3]);
    int (*temperature)(void *device, int sensor, unsigned *celsius);
    int (*power)(void *device, unsigned *milliwatts);
    struct nvml_process process_list[MOST_ENTRIES];
    struct nvml_load load_list[MOST_ENTRIES];
};

static const struct call {
    const char *name;
    size_t offset;
} calls[] = {
    {"nvmlInit_v2", offsetof(struct nvml, init)},
    {"nvmlErrorString", offsetof(struct nvml, explain)},
    {"nvmlDeviceGetHandleByUUID", offsetof(struct nvml, find)},
    {"nvmlDeviceGetComputeRunningProcesses_v3", offsetof(struct nvml, processes)},
    {"nvmlDeviceGetProcessUtilization", offsetof(struct nvml, loads)},
    {"nvmlDeviceGetUtilizationRates", offsetof(struct nvml, rates)},
    {"nvmlDeviceGetEncoderUtilization", offsetof(struct nvml, encoder)},
    {"nvmlDeviceGetDecoderUtilization", offsetof(struct nvml, decoder)},
    {"nvmlDeviceGetMemoryInfo", offsetof(struct nvml, memory)},
    {"nvmlDeviceGetTemperature", offsetof(struct nvml, temperature)},
    {"nvmlDeviceGetPowerUsage", offsetof(struct nvml, power)},
};

static bool check(const struct nvml *nvml, int result, const char *doing, struct error *err)
{
    return result == NVML_SUCCESS ||
           error_set(err, ERR_SYSTEM, "NVML %s: %s", doing, nvml->explain(result));
}

bool nvml_open(const char *device_id, struct nvml **opened, struct error *err)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    struct nvml *nvml = *opened = memory_new(1, sizeof *nvml);

    if (!library)
        return error_set(err, ERR_SYSTEM,
                         "NVML is not installed (libnvidia-ml.so.1 does not load)");
    for (const struct call *call = calls; call < calls + COUNT_OF(calls); call++) {
        void **place = (void **)((char *)nvml + call->offset);

        *place = dlsym(library, call->name);
        if (!*place)
            return error_set(err, ERR_SYSTEM, "NVML is too old: it lacks %s", call->name);
    }
    nvml->seen_us = (unsigned long long)clock_wall_ms() * 1000 - FIRST_LOOK_BACK_US;
    return check(nvml, nvml->init(), "did not start", err) &&
           check(nvml, nvml->find(device_id, &nvml->device), "does not know the GPU", err);
}

bool nvml_read_processes(struct nvml *nvml, struct gpu_sample *sample, struct error *err)
{
    unsigned count = GPU_MOST_PROCESSES;
    int result = nvml->processes(nvml->device, &count, nvml->process_list);

    if (result == NVML_TOO_MANY) {
        count = MOST_ENTRIES;
        result = nvml->processes(nvml->device, &count, nvml->process_list);
    }
    if (!check(nvml, result, "cannot list the GPU's processes", err))
        return false;
    sample->process_count = (int)LESSER(count, GPU_MOST_PROCESSES);
    for (int i = 0; i < sample->process_count; i++) {
        const struct nvml_process *process = &nvml->process_list[i];

        /* Where the size is not known, all its bits are set. */
        sample->processes[i] = (struct gpu_share){
            process->pid, process->used_bytes > INT64_MAX ? 0 : (int64_t)process->used_bytes};
    }
    return true;
}

static void add_load(struct gpu_sample *sample, const struct nvml_load *load)
{
    int at = 0;

    while (at < sample->load_count && sample->loads[at].pid != load->pid)
        at++;
    if (at == GPU_MOST_PROCESSES || load->sm == 0 || load->sm > 100)
        return;
    if (at == sample->load_count)
        sample->loads[sample->load_count++] = (struct gpu_share){load->pid, 0};
    sample->loads[at].amount = GREATER(sample->loads[at].amount, load->sm);
}

static void read_loads(struct nvml *nvml, struct gpu_sample *sample)
{
    const unsigned long long now_us = (unsigned long long)clock_wall_ms() * 1000;
    unsigned count = MOST_ENTRIES;

    /* The samples bear the wall clock's time, which may have been set back. */
    if (nvml->seen_us > now_us + FIRST_LOOK_BACK_US)
        nvml->seen_us = now_us;
    const int result = nvml->loads(nvml->device, nvml->load_list, &count, nvml->seen_us);
    sample->has_loads = result == NVML_SUCCESS || result == NVML_NOT_FOUND;
    sample->load_count = 0;
    for (unsigned i = 0; result == NVML_SUCCESS && i < LESSER(count, MOST_ENTRIES); i++) {
        nvml->seen_us = GREATER(nvml->seen_us, nvml->load_list[i].wall_us);
        add_load(sample, &nvml->load_list[i]);
    }
}

void nvml_read_gauges(struct nvml *nvml, struct gpu_sample *sample)
{
    unsigned rates[2], encoder = 0, decoder = 0, period_us, celsius, milliwatts;
    unsigned long long memory[3];

    read_loads(nvml, sample);
    nvml->encoder(nvml->device, &encoder, &period_us);
    nvml->decoder(nvml->device, &decoder, &period_us);
    sample->video_percent = (int)LESSER(GREATER(encoder, decoder), 100);
    sample->busy_percent = nvml->rates(nvml->device, rates) ? -1 : (int)rates[0];
    sample->free_bytes = nvml->memory(nvml->device, memory) ? -1 : (int64_t)memory[1];
    sample->celsius =
        nvml->temperature(nvml->device, NVML_GPU_SENSOR, &celsius) ? -1 : (int)celsius;
    sample->watts = nvml->power(nvml->device, &milliwatts) ? -1 : (int)(milliwatts / 1000);
}
