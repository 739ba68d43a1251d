/* The CUDA driver, opened at run time so that lull starts on machines that have none. */
#pragma once

#include <cuda.h>

#include "common/device.h"
#include "common/file.h"

/* cuda.h turns some of these names into versioned ones, such as cuMemAlloc_v2, in the fields and
 * in the look-up alike. Only calls whose version is the same in toolkits 12 and 13 belong here. */
#define DRIVER_CALLS(X)                                                                            \
    X(cuInit)                                                                                      \
    X(cuDriverGetVersion)                                                                          \
    X(cuGetErrorName)                                                                              \
    X(cuGetErrorString)                                                                            \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetUuid_v2)                                                                          \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceTotalMem)                                                                            \
    X(cuDevicePrimaryCtxSetFlags)                                                                  \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuCtxSetCurrent)                                                                             \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleGetFunction)                                                                         \
    X(cuModuleGetGlobal)                                                                           \
    X(cuFuncSetAttribute)                                                                          \
    X(cuMemAlloc)                                                                                  \
    X(cuMemFree)                                                                                   \
    X(cuMemcpyHtoDAsync)                                                                           \
    X(cuMemcpyDtoHAsync)                                                                           \
    X(cuMemcpyDtoDAsync)                                                                           \
    X(cuMemsetD8Async)                                                                             \
    X(cuLaunchKernel)                                                                              \
    X(cuStreamCreate)                                                                              \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamSynchronize)                                                                         \
    X(cuEventCreate)                                                                               \
    X(cuEventRecord)                                                                               \
    X(cuEventSynchronize)

struct cuda_driver {
#define DECLARE_CALL(name) __typeof__(name) *(name);
    DRIVER_CALLS(DECLARE_CALL)
#undef DECLARE_CALL
    /* Toolkit 13 renames this to a version that older drivers lack. */
    CUresult (*elapsed_ms)(float *ms, CUevent start, CUevent end);
    struct path folder; /* where the driver's libraries are */
};

/* Loads the libraries, and starts no thread. */
bool cuda_driver_open(struct cuda_driver *driver, struct error *err);
/* False for any result but success, with `doing` ("cannot ...") and the driver's words. */
bool cuda_check(const struct cuda_driver *driver, CUresult result, const char *doing,
                struct error *err);
/* Also gives how many threads it runs at once. */
bool cuda_find_device(const struct cuda_driver *driver, const char *id, CUdevice *handle,
                      int64_t *capacity, struct error *err);
/* Needs a current context. Defined in cuda_self_test.c. */
bool cuda_self_test(const struct cuda_driver *driver, struct error *err);
