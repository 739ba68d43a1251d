/* The stand-in libnvidia-ml.so.1. */
#include "tests/standin/nvml.h"

#include <string.h>

#include "common/clock.h"

#define MAX_PROCESSES (STATE_MAX_HOLDERS + STATE_MAX_OTHERS)
#define NO_INSTANCE 0xffffffff
#define PERIOD_US 1000000

/* Leaves the calling function with any result but success. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        const enum nvml_result tried = (call);                                                     \
        if (tried != NVML_SUCCESS)                                                                 \
            return tried;                                                                          \
    } while (0)

static _Atomic int64_t users, losses_at_init;

static enum nvml_result check_driver(void)
{
    if (!state_await_driver())
        return NVML_ERROR_DRIVER_NOT_LOADED;
    return state->nvml_missing ? NVML_ERROR_LIBRARY_NOT_FOUND : NVML_SUCCESS;
}

static enum nvml_result check_session(void)
{
    if (!users)
        return NVML_ERROR_UNINITIALIZED;
    TRY(check_driver());
    return losses_at_init == state->losses ? NVML_SUCCESS : NVML_ERROR_GPU_IS_LOST;
}

static enum nvml_result check_query(const struct gpu *gpu, bool has_valid_arguments)
{
    TRY(check_session());
    if (!gpu || !has_valid_arguments)
        return NVML_ERROR_INVALID_ARGUMENT;
    return gpu->present ? NVML_SUCCESS : NVML_ERROR_GPU_IS_LOST;
}

enum nvml_result nvmlInit_v2(void)
{
    TRY(check_driver());
    losses_at_init = state->losses;
    users++;
    return NVML_SUCCESS;
}

enum nvml_result nvmlShutdown(void)
{
    if (!users)
        return NVML_ERROR_UNINITIALIZED;
    users--;
    return NVML_SUCCESS;
}

const char *nvmlErrorString(enum nvml_result result)
{
    static const char *const texts[] = {
        [NVML_SUCCESS] = "Success",
        [NVML_ERROR_UNINITIALIZED] = "Uninitialized",
        [NVML_ERROR_INVALID_ARGUMENT] = "Invalid Argument",
        [NVML_ERROR_NOT_SUPPORTED] = "Not Supported",
        [NVML_ERROR_NOT_FOUND] = "Not Found",
        [NVML_ERROR_INSUFFICIENT_SIZE] = "Insufficient Size",
        [NVML_ERROR_DRIVER_NOT_LOADED] = "Driver Not Loaded",
        [NVML_ERROR_LIBRARY_NOT_FOUND] = "NVML Shared Library Not Found",
        [NVML_ERROR_GPU_IS_LOST] = "GPU is lost",
    };

    return (size_t)result < COUNT_OF(texts) && texts[result] ? texts[result] : "Unknown Error";
}

enum nvml_result nvmlDeviceGetHandleByUUID(const char *uuid, struct gpu **gpu)
{
    TRY(check_session());
    if (!uuid || !gpu)
        return NVML_ERROR_INVALID_ARGUMENT;
    for (int i = 0; i < STATE_MAX_GPUS; i++)
        if (state->gpus[i].present && strcmp(state->gpus[i].uuid, uuid) == 0) {
            *gpu = &state->gpus[i];
            return NVML_SUCCESS;
        }
    return NVML_ERROR_NOT_FOUND;
}

/* Real processes and other people's, in one form. */
static int list_processes(const struct gpu *gpu, struct other all[MAX_PROCESSES])
{
    const int64_t lately_ns = clock_monotonic_ns() - STATE_SECOND_NS;
    int count = 0;

    for (const struct holder *one = gpu->holders; one < gpu->holders + STATE_MAX_HOLDERS; one++)
        if (state_is_alive(one))
            all[count++] =
                (struct other){.pid = one->pid + state->pid_offset,
                               .memory_bytes = one->allocated_bytes,
                               .sm = one->running || one->launched_ns > lately_ns ? 100 : 0};
    for (int i = 0; i < STATE_MAX_OTHERS; i++) {
        all[count] = gpu->others[i];
        count += all[count].pid != 0;
    }
    return count;
}

static enum nvml_result report_count(unsigned found, unsigned *count)
{
    const unsigned room = *count;

    *count = found;
    return found <= room ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

enum nvml_result nvmlDeviceGetComputeRunningProcesses_v3(struct gpu *gpu, unsigned *count,
                                                         struct nvml_process *processes)
{
    struct other all[MAX_PROCESSES];
    unsigned found = 0;

    TRY(check_query(gpu, count && (processes || !*count)));
    for (int i = 0, total = list_processes(gpu, all); i < total; i++)
        if (!all[i].graphics && found++ < *count)
            processes[found - 1] =
                (struct nvml_process){all[i].pid, all[i].memory_bytes, NO_INSTANCE, NO_INSTANCE};
    return report_count(found, count);
}

enum nvml_result nvmlDeviceGetComputeRunningProcesses_v2(struct gpu *gpu, unsigned *count,
                                                         struct nvml_process *processes)
{
    return nvmlDeviceGetComputeRunningProcesses_v3(gpu, count, processes);
}

enum nvml_result nvmlDeviceGetProcessUtilization(struct gpu *gpu, struct nvml_sample *samples,
                                                 unsigned *count, unsigned long long last_seen_us)
{
    struct other all[MAX_PROCESSES];
    struct timespec now;
    unsigned found = 0;

    TRY(check_query(gpu, count != NULL));
    if (state->process_utilization_unsupported)
        return NVML_ERROR_NOT_SUPPORTED;
    clock_gettime(CLOCK_REALTIME, &now);
    const uint64_t now_us = now.tv_sec * UINT64_C(1000000) + now.tv_nsec / 1000;
    if (!samples)
        *count = 0;
    for (int i = 0, total = list_processes(gpu, all); i < total && now_us > last_seen_us; i++)
        if ((all[i].sm || all[i].encoder || all[i].decoder) && found++ < *count)
            samples[found - 1] = (struct nvml_sample){all[i].pid, now_us,         all[i].sm,
                                                      0,          all[i].encoder, all[i].decoder};
    TRY(report_count(found, count));
    return found ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

static struct nvml_sample add_up_others(const struct gpu *gpu)
{
    struct nvml_sample sum = {0};

    for (const struct other *one = gpu->others; one < gpu->others + STATE_MAX_OTHERS; one++)
        if (one->pid) {
            sum.sm += one->sm;
            sum.encoder += one->encoder;
            sum.decoder += one->decoder;
        }
    return sum;
}

static unsigned as_percent(double sum)
{
    return (unsigned)LESSER(sum + 0.5, 100);
}

enum nvml_result nvmlDeviceGetUtilizationRates(struct gpu *gpu, struct nvml_rates *rates)
{
    TRY(check_query(gpu, rates != NULL));
    *rates =
        (struct nvml_rates){as_percent(add_up_others(gpu).sm + 100 * state_busy_share(gpu)), 0};
    return NVML_SUCCESS;
}

enum nvml_result nvmlDeviceGetEncoderUtilization(struct gpu *gpu, unsigned *percent,
                                                 unsigned *period_us)
{
    TRY(check_query(gpu, percent && period_us));
    *percent = as_percent(add_up_others(gpu).encoder);
    *period_us = PERIOD_US;
    return NVML_SUCCESS;
}

enum nvml_result nvmlDeviceGetDecoderUtilization(struct gpu *gpu, unsigned *percent,
                                                 unsigned *period_us)
{
    TRY(check_query(gpu, percent && period_us));
    *percent = as_percent(add_up_others(gpu).decoder);
    *period_us = PERIOD_US;
    return NVML_SUCCESS;
}

enum nvml_result nvmlDeviceGetMemoryInfo(struct gpu *gpu, struct nvml_memory *memory)
{
    TRY(check_query(gpu, memory != NULL));
    const int64_t left = state_free_bytes(gpu);
    memory->total = gpu->memory_bytes;
    memory->free = GREATER(left, 0);
    memory->used = memory->total - memory->free;
    return NVML_SUCCESS;
}

enum nvml_result nvmlDeviceGetTemperature(struct gpu *gpu, int sensor, unsigned *celsius)
{
    TRY(check_query(gpu, sensor == 0 && celsius));
    *celsius = (unsigned)(gpu->celsius + gpu->celsius_slope * state_busy_share(gpu));
    return NVML_SUCCESS;
}

enum nvml_result nvmlDeviceGetPowerUsage(struct gpu *gpu, unsigned *milliwatts)
{
    TRY(check_query(gpu, milliwatts != NULL));
    *milliwatts = (unsigned)(1000 * (gpu->watts + gpu->watts_slope * state_busy_share(gpu)));
    return NVML_SUCCESS;
}
