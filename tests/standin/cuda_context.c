/* The stand-in's devices and contexts. */
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "tests/standin/cuda_parts.h"

_Thread_local CUcontext context_current;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st devices[STATE_MAX_GPUS];
static _Atomic int device_count;
static _Atomic CUresult sticky_fault;
static sem_t held;

static int list_present(struct gpu *present[STATE_MAX_GPUS])
{
    int count = 0;

    for (int place = 0; place < STATE_MAX_GPUS; place++)
        for (int i = 0; i < STATE_MAX_GPUS && count < STATE_MAX_GPUS; i++)
            if (state->gpus[i].present && state->gpus[i].place == place)
                present[count++] = &state->gpus[i];
    return count;
}

/* An entry is an index, or the start of just one UUID. */
static struct gpu *find_entry(const char *entry, size_t length, struct gpu **present, int count)
{
    struct gpu *found = NULL;
    int matches = 0;

    for (int i = 0; i < count; i++)
        if (length == 1 ? entry[0] == '0' + i
                        : length > strlen("GPU-") && !strncmp(entry, present[i]->uuid, length)) {
            found = present[i];
            matches++;
        }
    return matches == 1 ? found : NULL;
}

/* As with the real driver, the list ends at its first bad entry. */
static int find_visible(void)
{
    struct gpu *present[STATE_MAX_GPUS];
    const int present_count = list_present(present);
    const char *given = getenv("CUDA_VISIBLE_DEVICES"), *entry = given ? given : "0,1,2,3";
    int count = 0;

    for (; count < present_count; count++) {
        const size_t length = strcspn(entry, ",");

        devices[count].gpu = find_entry(entry, length, present, present_count);
        if (!devices[count].gpu)
            break;
        entry += length + (entry[length] == ',');
    }
    return count;
}

CUresult cuInit(unsigned flags)
{
    if (flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (!state_await_driver())
        return CUDA_ERROR_NO_DEVICE;
    pthread_mutex_lock(&lock);
    const int found = device_count ? 0 : find_visible();
    if (found) {
        module_preload();
        fault_prepare();
        device_count = found;
    }
    pthread_mutex_unlock(&lock);
    return device_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = (int)state->driver_version;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = device_count;
    return *count ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

static CUresult check_device(CUdevice device)
{
    if (!device_count)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (device < 0 || device >= device_count)
        return CUDA_ERROR_INVALID_DEVICE;
    return state->driver != DRIVER_ABSENT && devices[device].gpu->present ? CUDA_SUCCESS
                                                                          : CUDA_ERROR_UNKNOWN;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    *device = ordinal;
    return check_device(ordinal);
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    TRY(check_device(device));
    snprintf(name, (size_t)size, "%s", devices[device].gpu->name);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    TRY(check_device(device));
    const char *digits = devices[device].gpu->uuid + strlen("GPU");
    for (size_t i = 0; i < sizeof uuid->bytes; i++, digits += 2) {
        digits += *digits == '-';
        uuid->bytes[i] = (char)strtol((char[]){digits[0], digits[1], '\0'}, NULL, 16);
    }
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    TRY(check_device(device));
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        *value = (int)devices[device].gpu->arch / 10;
    else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        *value = (int)devices[device].gpu->arch % 10;
    else if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
        *value = 132;
    else if (attribute == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)
        *value = 2048;
    else
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
    TRY(check_device(device));
    *bytes = (size_t)devices[device].gpu->memory_bytes;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags)
{
    (void)flags;
    return check_device(device);
}

/* Its ticks count the time of a launch that never ends. */
static void *keep_context(void *made)
{
    CUcontext context = made;
    const struct holder *holder = context->holder = state_hold(context->gpu);

    sem_post(&held);
    if (!holder)
        return NULL;
    for (;;) {
        state_count_time(context->gpu);
        clock_sleep_ms(STATE_TICK_MS);
    }
}

static void make_context(CUcontext context)
{
    sigset_t all, before;
    pthread_t keeper;

    context->losses = state->losses + context->gpu->losses;
    context->sleeps = state->sleeps;
    sem_init(&held, 0, 0);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&keeper, NULL, keep_context, context) == 0) {
        pthread_detach(keeper);
        sem_wait(&held);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    TRY(check_device(device));
    pthread_mutex_lock(&lock);
    if (!devices[device].holder)
        make_context(&devices[device]);
    *context = devices[device].holder ? &devices[device] : NULL;
    pthread_mutex_unlock(&lock);
    return *context ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    context_current = context;
    return device_count ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult context_check(void)
{
    if (!device_count)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (!context_current)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (context_current->losses != state->losses + context_current->gpu->losses)
        return CUDA_ERROR_UNKNOWN;
    return context_current->sleeps != state->sleeps ? CUDA_ERROR_LAUNCH_FAILED : sticky_fault;
}

void context_spoil(CUresult fault)
{
    sticky_fault = fault;
}
