/* The back end for a GPU: one context and one stream on the CUDA driver API. */
#include <stdlib.h>
#include <unistd.h>

#include "agent/runner/backend.h"
#include "agent/runner/cuda_driver.h"
#include "agent/runner/sandbox.h"

struct variable {
    CUdeviceptr address, first_value;
    size_t size;
};

static struct cuda_driver driver;

static struct {
    CUstream stream;
    CUevent begun[SLICES_IN_FLIGHT], ended[SLICES_IN_FLIGHT];
    CUmodule module;
    CUfunction kernels[APP_MAX_STEPS];
    unsigned shared_bytes[APP_MAX_STEPS]; /* the most that each has been allowed */
    char *image; /* the fatbin, which the driver may read again at any time */
    struct variable *variables;
    int variable_count;
} gpu;

static bool is_kernels_fault(CUresult result)
{
    switch (result) {
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
        return true;
    default:
        return false;
    }
}

/* A kernel's fault surfaces in whichever call comes next. */
static bool check(CUresult result, const char *doing, struct error *err)
{
    if (is_kernels_fault(result))
        return cuda_check(&driver, result, "a kernel failed", err) || error_recode(err, ERR_UNIT);
    return cuda_check(&driver, result, doing, err);
}

static bool find_device(const char *id, CUdevice *handle, struct error *err)
{
    struct device device;
    int count = 0;

    if (!check(driver.cuDeviceGetCount(&count), "cannot count the GPUs", err))
        return false;
    for (int i = 0; i < count; i++) {
        if (!check(driver.cuDeviceGet(handle, i), "cannot open a GPU", err) ||
            !cuda_describe(&driver, *handle, &device, err))
            return false;
        if (text_equal(device.id, id))
            return true;
    }
    return error_set(err, ERR_SYSTEM, "the driver no longer sees %s", id);
}

static bool make_context(const char *id, struct error *err)
{
    const char *doing = "cannot make a context on the GPU";
    CUcontext context;
    CUdevice handle;

    /* Blocking waits: the default spins a whole CPU core. */
    bool ok =
        check(driver.cuInit(0), "the NVIDIA driver did not start", err) &&
        find_device(id, &handle, err) &&
        check(driver.cuDevicePrimaryCtxSetFlags(handle, CU_CTX_SCHED_BLOCKING_SYNC), doing, err) &&
        check(driver.cuDevicePrimaryCtxRetain(&context, handle), doing, err) &&
        check(driver.cuCtxSetCurrent(context), doing, err) &&
        check(driver.cuStreamCreate(&gpu.stream, CU_STREAM_DEFAULT), doing, err);
    for (int i = 0; ok && i < SLICES_IN_FLIGHT; i++)
        ok = check(driver.cuEventCreate(&gpu.begun[i], CU_EVENT_DEFAULT), doing, err) &&
             check(driver.cuEventCreate(&gpu.ended[i], CU_EVENT_BLOCKING_SYNC), doing, err);
    return ok;
}

static bool open_gpu(const struct backend_options *options, struct error *err)
{
    struct gpu_sandbox sandbox = {options->accepts_weak_confinement, driver.folder.text};

    /* Keeps the driver off the other cards. An owner's own list, which may name MIG devices in a
     * form that we do not, stays as it is. */
    setenv("CUDA_VISIBLE_DEVICES", options->device_id, 0);
    return cuda_driver_open(&driver, err) && sandbox_before_driver(&sandbox, err) &&
           make_context(options->device_id, err) && sandbox_after_context(&sandbox, err);
}

static bool allocate(size_t size, uint64_t *address, struct error *err)
{
    CUdeviceptr made = 0;
    const CUresult result = driver.cuMemAlloc(&made, GREATER(size, 1));

    *address = made;
    return check(result,
                 word_printf("cannot allocate %s on the GPU", word_bytes((int64_t)size).text).text,
                 err);
}

static void release(uint64_t address, size_t size)
{
    (void)size;
    driver.cuMemFree(address);
}

static void protect(uint64_t address, size_t size)
{
    (void)address, (void)size;
}

static bool upload(uint64_t address, const void *bytes, size_t size, struct error *err)
{
    /* From pageable memory, the driver has taken its own copy by the time that this returns. */
    return check(driver.cuMemcpyHtoDAsync(address, bytes, size, gpu.stream),
                 "cannot copy to the GPU", err);
}

static bool download(void *bytes, uint64_t address, size_t size, struct error *err)
{
    const char *doing = "cannot copy from the GPU";

    return check(driver.cuMemcpyDtoHAsync(bytes, address, size, gpu.stream), doing, err) &&
           check(driver.cuStreamSynchronize(gpu.stream), doing, err);
}

static bool set_bytes(uint64_t address, unsigned char byte, size_t size, struct error *err)
{
    return check(driver.cuMemsetD8Async(address, byte, size, gpu.stream), "cannot fill a buffer",
                 err);
}

static bool copy(uint64_t to, uint64_t from, size_t size, struct error *err)
{
    return check(driver.cuMemcpyDtoDAsync(to, from, size, gpu.stream), "cannot copy a buffer", err);
}

static bool keep_variables(const struct manifest *manifest, struct error *err)
{
    gpu.variables = memory_new((size_t)manifest->variable_count, sizeof *gpu.variables);
    for (int i = 0; i < manifest->variable_count; i++) {
        struct variable *variable = &gpu.variables[gpu.variable_count];
        const CUresult found = driver.cuModuleGetGlobal(&variable->address, &variable->size,
                                                        gpu.module, manifest->variables[i]);
        uint64_t kept;

        /* The list covers every architecture, and this one may not have them all. */
        if (found == CUDA_ERROR_NOT_FOUND)
            continue;
        if (!check(found, "cannot find a variable", err) || !allocate(variable->size, &kept, err) ||
            !copy(kept, variable->address, variable->size, err))
            return false;
        variable->first_value = kept;
        gpu.variable_count++;
    }
    return true;
}

static bool load(const struct manifest *manifest, int code_fd, struct error *err)
{
    const size_t size = (size_t)manifest->fatbin->ref.size_bytes;

    gpu.image = memory_new(size + 1, 1);
    bool ok =
        file_read_at(code_fd, gpu.image, size, 0) || error_errno(err, "cannot read the fatbin");
    close(code_fd);
    ok = ok && check(driver.cuModuleLoadData(&gpu.module, gpu.image),
                     "the driver cannot load the bundle", err);
    for (int i = 0; ok && i < manifest->app.kernel_count; i++)
        ok = check(
            driver.cuModuleGetFunction(&gpu.kernels[i], gpu.module, manifest->kernels[i].symbol),
            word_printf("cannot load the kernel %.60s", manifest->app.kernels[i]).text, err);
    return ok;
}

static bool reset_variables(struct error *err)
{
    for (int i = 0; i < gpu.variable_count; i++)
        if (!copy(gpu.variables[i].address, gpu.variables[i].first_value, gpu.variables[i].size,
                  err))
            return false;
    return true;
}

static bool launch(int kernel, const struct lull_launch *launch, struct error *err)
{
    const unsigned *grid = launch->grid, *block = launch->block;

    if (launch->shared_bytes > gpu.shared_bytes[kernel] &&
        !check(driver.cuFuncSetAttribute(gpu.kernels[kernel],
                                         CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                         (int)launch->shared_bytes),
               "this GPU has too little shared memory", err))
        return false;
    gpu.shared_bytes[kernel] = GREATER(gpu.shared_bytes[kernel], launch->shared_bytes);
    const CUresult result =
        driver.cuLaunchKernel(gpu.kernels[kernel], grid[0], grid[1], grid[2], block[0], block[1],
                              block[2], launch->shared_bytes, gpu.stream, launch->args, NULL);
    if (check(result, "cannot launch the kernel", err))
        return true;
    /* Such as a block that is larger than the kernel's __launch_bounds__. */
    return result == CUDA_ERROR_INVALID_VALUE && error_recode(err, ERR_UNIT);
}

static bool begin_slice(int slot, struct error *err)
{
    return check(driver.cuEventRecord(gpu.begun[slot], gpu.stream), "cannot begin a slice", err);
}

static bool end_slice(int slot, struct error *err)
{
    return check(driver.cuEventRecord(gpu.ended[slot], gpu.stream), "cannot end a slice", err);
}

static bool await_slice(int slot, double *elapsed_ns, struct error *err)
{
    float elapsed_ms = 0;
    const bool ok = check(driver.cuEventSynchronize(gpu.ended[slot]), "the GPU failed", err) &&
                    check(driver.elapsed_ms(&elapsed_ms, gpu.begun[slot], gpu.ended[slot]),
                          "cannot time a slice", err);

    *elapsed_ns = 1e6 * elapsed_ms;
    return ok;
}

const struct backend cuda_backend = {
    open_gpu, load,    keep_variables, reset_variables, allocate,
    release,  protect, upload,         download,        set_bytes,
    copy,     launch,  begin_slice,    end_slice,       await_slice,
};
