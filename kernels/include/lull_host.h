/* Enough of CUDA's runtime API for a source's host code to compile. Nothing here is defined: the
 * linker drops whatever no kernel reaches, and refuses a kernel that reaches any of this. */
#pragma once

#include <stddef.h>

#define CUDART_VERSION 12000
#define CUDART_CB

enum cudaError {
    cudaSuccess,
    cudaErrorInvalidValue,
    cudaErrorMemoryAllocation,
    cudaErrorInitializationError,
    cudaErrorInvalidConfiguration,
    cudaErrorInsufficientDriver,
    cudaErrorNoDevice,
    cudaErrorInvalidDevice,
    cudaErrorNotReady,
    cudaErrorIllegalAddress,
    cudaErrorLaunchOutOfResources,
    cudaErrorLaunchTimeout,
    cudaErrorLaunchFailure,
    cudaErrorAssert,
    cudaErrorNotSupported,
    cudaErrorUnknown,
};

enum cudaMemcpyKind {
    cudaMemcpyHostToHost,
    cudaMemcpyHostToDevice,
    cudaMemcpyDeviceToHost,
    cudaMemcpyDeviceToDevice,
    cudaMemcpyDefault,
};

enum cudaFuncAttribute {
    cudaFuncAttributeMaxDynamicSharedMemorySize,
    cudaFuncAttributePreferredSharedMemoryCarveout,
};

enum cudaFuncCache {
    cudaFuncCachePreferNone,
    cudaFuncCachePreferShared,
    cudaFuncCachePreferL1,
    cudaFuncCachePreferEqual,
};

enum cudaLimit {
    cudaLimitStackSize,
    cudaLimitPrintfFifoSize,
    cudaLimitMallocHeapSize,
};

enum cudaDeviceAttr {
    cudaDevAttrMaxThreadsPerBlock,
    cudaDevAttrMaxGridDimX,
    cudaDevAttrMaxSharedMemoryPerBlock,
    cudaDevAttrMaxSharedMemoryPerBlockOptin,
    cudaDevAttrMaxSharedMemoryPerMultiprocessor,
    cudaDevAttrMaxThreadsPerMultiProcessor,
    cudaDevAttrMultiProcessorCount,
    cudaDevAttrWarpSize,
    cudaDevAttrClockRate,
    cudaDevAttrMemoryClockRate,
    cudaDevAttrGlobalMemoryBusWidth,
    cudaDevAttrL2CacheSize,
    cudaDevAttrComputeMode,
    cudaDevAttrComputeCapabilityMajor,
    cudaDevAttrComputeCapabilityMinor,
};

constexpr unsigned cudaStreamDefault = 0, cudaStreamNonBlocking = 1, cudaEventDefault = 0,
                   cudaEventBlockingSync = 1, cudaEventDisableTiming = 2, cudaHostAllocDefault = 0,
                   cudaHostAllocPortable = 1, cudaHostAllocMapped = 2,
                   cudaHostAllocWriteCombined = 4, cudaHostRegisterDefault = 0,
                   cudaMemAttachGlobal = 1, cudaMemAttachHost = 2, cudaDeviceScheduleAuto = 0,
                   cudaDeviceScheduleSpin = 1, cudaDeviceScheduleYield = 2,
                   cudaDeviceScheduleBlockingSync = 4, cudaDeviceMapHost = 8;
constexpr int cudaCpuDeviceId = -1;

typedef cudaError cudaError_t;
typedef struct CUstream_st *cudaStream_t;
typedef struct CUevent_st *cudaEvent_t;
extern CUstream_st *const cudaStreamPerThread, *const cudaStreamLegacy;

struct cudaDeviceProp {
    char name[256];
    size_t totalGlobalMem, totalConstMem, sharedMemPerBlock, sharedMemPerBlockOptin,
        sharedMemPerMultiprocessor, memPitch, textureAlignment;
    int major, minor, multiProcessorCount, warpSize, regsPerBlock, regsPerMultiprocessor,
        maxThreadsPerBlock, maxThreadsPerMultiProcessor, maxBlocksPerMultiProcessor,
        maxThreadsDim[3], maxGridSize[3], clockRate, memoryClockRate, memoryBusWidth, l2CacheSize,
        integrated, canMapHostMemory, computeMode, concurrentKernels, asyncEngineCount, ECCEnabled,
        pciBusID, pciDeviceID, pciDomainID, unifiedAddressing, managedMemory,
        concurrentManagedAccess, cooperativeLaunch, deviceOverlap, kernelExecTimeoutEnabled;
};

struct cudaFuncAttributes {
    size_t sharedSizeBytes, constSizeBytes, localSizeBytes;
    int maxThreadsPerBlock, numRegs, ptxVersion, binaryVersion, maxDynamicSharedSizeBytes;
};

const char *cudaGetErrorString(cudaError_t error);
const char *cudaGetErrorName(cudaError_t error);

/* nvcc is the judge of the arguments. A type that is named, as in cudaMalloc<float>, is ignored. */
#define LULL_HOST(name)                                                                            \
    template <typename = void, typename... Arguments>                                              \
    cudaError_t cuda##name(const Arguments &...);

LULL_HOST(GetLastError)
LULL_HOST(PeekAtLastError)
LULL_HOST(GetDevice)
LULL_HOST(SetDevice)
LULL_HOST(SetDeviceFlags)
LULL_HOST(GetDeviceCount)
LULL_HOST(GetDeviceProperties)
LULL_HOST(DeviceGetAttribute)
LULL_HOST(DeviceSynchronize)
LULL_HOST(DeviceReset)
LULL_HOST(DeviceSetLimit)
LULL_HOST(DeviceGetLimit)
LULL_HOST(DeviceSetCacheConfig)
LULL_HOST(DriverGetVersion)
LULL_HOST(RuntimeGetVersion)
LULL_HOST(Malloc)
LULL_HOST(MallocAsync)
LULL_HOST(MallocHost)
LULL_HOST(MallocManaged)
LULL_HOST(MallocPitch)
LULL_HOST(HostAlloc)
LULL_HOST(HostRegister)
LULL_HOST(HostUnregister)
LULL_HOST(HostGetDevicePointer)
LULL_HOST(Free)
LULL_HOST(FreeAsync)
LULL_HOST(FreeHost)
LULL_HOST(MemGetInfo)
LULL_HOST(MemPrefetchAsync)
LULL_HOST(Memcpy)
LULL_HOST(MemcpyAsync)
LULL_HOST(Memcpy2D)
LULL_HOST(Memcpy2DAsync)
LULL_HOST(MemcpyToSymbol)
LULL_HOST(MemcpyToSymbolAsync)
LULL_HOST(MemcpyFromSymbol)
LULL_HOST(MemcpyFromSymbolAsync)
LULL_HOST(GetSymbolAddress)
LULL_HOST(GetSymbolSize)
LULL_HOST(Memset)
LULL_HOST(MemsetAsync)
LULL_HOST(Memset2D)
LULL_HOST(StreamCreate)
LULL_HOST(StreamCreateWithFlags)
LULL_HOST(StreamCreateWithPriority)
LULL_HOST(StreamDestroy)
LULL_HOST(StreamQuery)
LULL_HOST(StreamSynchronize)
LULL_HOST(StreamWaitEvent)
LULL_HOST(EventCreate)
LULL_HOST(EventCreateWithFlags)
LULL_HOST(EventDestroy)
LULL_HOST(EventRecord)
LULL_HOST(EventQuery)
LULL_HOST(EventSynchronize)
LULL_HOST(EventElapsedTime)
LULL_HOST(FuncGetAttributes)
LULL_HOST(FuncSetAttribute)
LULL_HOST(FuncSetCacheConfig)
LULL_HOST(LaunchKernel)
LULL_HOST(LaunchHostFunc)
LULL_HOST(OccupancyMaxActiveBlocksPerMultiprocessor)
LULL_HOST(OccupancyMaxPotentialBlockSize)
LULL_HOST(ProfilerStart)
LULL_HOST(ProfilerStop)
#undef LULL_HOST

/* `lull build` puts a call of this beside each <<<...>>>, where the linker's message names it. */
extern "C" void lull_launch_from_a_kernel();
