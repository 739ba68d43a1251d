/* The part of NVML's interface that the stand-in has. It is declared apart from the agent's own
 * idea of it, so that a mistake in one shows against the other. A device is a `struct gpu`. */
#pragma once

#include "tests/standin/state.h"

enum nvml_result {
    NVML_SUCCESS = 0,
    NVML_ERROR_UNINITIALIZED = 1,
    NVML_ERROR_INVALID_ARGUMENT = 2,
    NVML_ERROR_NOT_SUPPORTED = 3,
    NVML_ERROR_NOT_FOUND = 6,
    NVML_ERROR_INSUFFICIENT_SIZE = 7,
    NVML_ERROR_DRIVER_NOT_LOADED = 9,
    NVML_ERROR_LIBRARY_NOT_FOUND = 12,
    NVML_ERROR_GPU_IS_LOST = 15,
};

struct nvml_process {
    unsigned pid;
    unsigned long long used_bytes;
    unsigned gpu_instance, compute_instance;
};

struct nvml_sample {
    unsigned pid;
    unsigned long long time_us;
    unsigned sm, memory, encoder, decoder;
};

struct nvml_rates {
    unsigned gpu, memory;
};

struct nvml_memory {
    unsigned long long total, free, used;
};

enum nvml_result nvmlInit_v2(void);
enum nvml_result nvmlShutdown(void);
const char *nvmlErrorString(enum nvml_result result);
enum nvml_result nvmlDeviceGetHandleByUUID(const char *uuid, struct gpu **gpu);
enum nvml_result nvmlDeviceGetComputeRunningProcesses_v3(struct gpu *gpu, unsigned *count,
                                                         struct nvml_process *processes);
enum nvml_result nvmlDeviceGetComputeRunningProcesses_v2(struct gpu *gpu, unsigned *count,
                                                         struct nvml_process *processes);
enum nvml_result nvmlDeviceGetProcessUtilization(struct gpu *gpu, struct nvml_sample *samples,
                                                 unsigned *count, unsigned long long last_seen_us);
enum nvml_result nvmlDeviceGetUtilizationRates(struct gpu *gpu, struct nvml_rates *rates);
enum nvml_result nvmlDeviceGetEncoderUtilization(struct gpu *gpu, unsigned *percent,
                                                 unsigned *period_us);
enum nvml_result nvmlDeviceGetDecoderUtilization(struct gpu *gpu, unsigned *percent,
                                                 unsigned *period_us);
enum nvml_result nvmlDeviceGetMemoryInfo(struct gpu *gpu, struct nvml_memory *memory);
enum nvml_result nvmlDeviceGetTemperature(struct gpu *gpu, int sensor, unsigned *celsius);
enum nvml_result nvmlDeviceGetPowerUsage(struct gpu *gpu, unsigned *milliwatts);
