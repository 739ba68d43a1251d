/* The back end for a GPU: one context on the CUDA driver API, and its streams. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/runner/backend.h"
#include "agent/runner/cuda_driver.h"
#include "agent/runner/sandbox.h"

/* One for a lane, and one for its checkpoints. */
#define LEAST_CONNECTIONS 2

struct module {
    CUfunction kernels[APP_MAX_STEPS];
    unsigned shared_bytes[APP_MAX_STEPS]; /* the most that each has been allowed */
    struct extent *variables;
    int variable_count;
    CUdeviceptr symbols[APP_MAX_STEPS];
};

struct stream {
    CUstream handle;
    CUevent begun[SLICES_IN_FLIGHT], ended[SLICES_IN_FLIGHT];
    struct module *module;
};

struct errand {
    void *(*run)(void *context);
    void *context;
};

static struct cuda_driver driver;

static struct {
    CUcontext context;
    int64_t capacity;
    const struct manifest *manifest;
    char *image; /* the fatbin, which the driver may read again at any time */
    struct module *first_module;
    pthread_mutex_t lock; /* for the modules' shared_bytes */
} gpu = {.lock = PTHREAD_MUTEX_INITIALIZER};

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

/* A kernel's fault surfaces in whichever call comes next, on any stream. */
static bool check(CUresult result, const char *doing, struct error *err)
{
    if (is_kernels_fault(result))
        return cuda_check(&driver, result, "a kernel failed", err) || error_recode(err, ERR_UNIT);
    return cuda_check(&driver, result, doing, err);
}

static bool make_context(const char *id, struct error *err)
{
    const char *doing = "cannot make a context on the GPU";
    CUdevice handle;

    /* Blocking waits: the default spins a whole CPU core. */
    return check(driver.cuInit(0), "the NVIDIA driver did not start", err) &&
           cuda_find_device(&driver, id, &handle, &gpu.capacity, err) &&
           check(driver.cuDevicePrimaryCtxSetFlags(handle, CU_CTX_SCHED_BLOCKING_SYNC), doing,
                 err) &&
           check(driver.cuDevicePrimaryCtxRetain(&gpu.context, handle), doing, err) &&
           check(driver.cuCtxSetCurrent(gpu.context), doing, err);
}

static bool open_gpu(const struct backend_options *options, struct error *err)
{
    struct gpu_sandbox sandbox = {options->accepts_weak_confinement, driver.folder.text};

    /* Keeps the driver off the other cards. An owner's own list, which may name MIG devices in a
     * form that we do not, stays as it is. */
    setenv("CUDA_VISIBLE_DEVICES", options->device_id, 0);
    /* Streams run side by side only on connections of their own, but each connection makes a
     * context slower to end, and the owner waits for that. So there are no more than are needed.
     * Those for copies cost the most, and lanes can share them: they copy little. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS",
           word_printf("%d", GREATER(options->lanes, LEAST_CONNECTIONS)).text, 1);
    setenv("CUDA_DEVICE_MAX_COPY_CONNECTIONS", word_printf("%d", LEAST_CONNECTIONS).text, 1);
    return cuda_driver_open(&driver, err) && sandbox_before_driver(&sandbox, err) &&
           make_context(options->device_id, err) && sandbox_after_context(&sandbox, err) &&
           (!options->tests_itself || cuda_self_test(&driver, err));
}

static int64_t capacity(void)
{
    return gpu.capacity;
}

static void *run_errand(void *context)
{
    const struct errand errand = *(struct errand *)context;

    free(context);
    /* If this fails, so will the thread's first call. */
    driver.cuCtxSetCurrent(gpu.context);
    return errand.run(errand.context);
}

static bool start_thread(void *(*run)(void *context), void *context, pthread_t *thread,
                         struct error *err)
{
    struct errand *errand = memory_copy(&(struct errand){run, context}, sizeof *errand);
    const int cause = pthread_create(thread, NULL, run_errand, errand);

    if (cause)
        free(errand);
    errno = cause;
    return cause == 0 || error_errno(err, "cannot start a thread");
}

static bool load(const struct manifest *manifest, int code_fd, struct error *err)
{
    const size_t size = (size_t)manifest->fatbin->ref.size_bytes;

    gpu.manifest = manifest;
    gpu.image = memory_new(size + 1, 1);
    const bool ok =
        file_read_at(code_fd, gpu.image, size, 0) || error_errno(err, "cannot read the fatbin");
    close(code_fd);
    return ok;
}

static bool open_stream(struct stream **opened, struct error *err)
{
    const char *doing = "cannot make a stream on the GPU";
    struct stream *stream = *opened = memory_new(1, sizeof *stream);
    bool ok = check(driver.cuStreamCreate(&stream->handle, CU_STREAM_NON_BLOCKING), doing, err);

    for (int i = 0; ok && i < SLICES_IN_FLIGHT; i++)
        ok = check(driver.cuEventCreate(&stream->begun[i], CU_EVENT_DEFAULT), doing, err) &&
             check(driver.cuEventCreate(&stream->ended[i], CU_EVENT_BLOCKING_SYNC), doing, err);
    return ok;
}

static bool find_variable(struct module *module, CUmodule handle, const char *name,
                          struct error *err)
{
    CUdeviceptr address = 0;
    size_t size = 0;
    const CUresult found = driver.cuModuleGetGlobal(&address, &size, handle, name);

    if (found == CUDA_SUCCESS)
        module->variables[module->variable_count++] = (struct extent){address, size};
    /* The list covers every architecture, and this one may not have them all. */
    return found == CUDA_ERROR_NOT_FOUND || check(found, "cannot find a variable", err);
}

static bool find_symbol(struct module *module, CUmodule handle, int index, struct error *err)
{
    const struct symbol *symbol = &gpu.manifest->symbols[index];
    const char *name = gpu.manifest->app.symbols[index];
    size_t size = 0;

    return check(driver.cuModuleGetGlobal(&module->symbols[index], &size, handle, symbol->name),
                 word_printf("cannot find the variable %.60s", name).text, err) &&
           (size >= symbol->size_bytes ||
            error_set(err, ERR_SYSTEM, "%s is smaller on this GPU than the bundle says", name));
}

static bool load_module(struct module *module, struct error *err)
{
    const struct manifest *manifest = gpu.manifest;
    CUmodule handle;
    bool ok = check(driver.cuModuleLoadData(&handle, gpu.image),
                    "the driver cannot load the bundle", err);

    module->variables = memory_new((size_t)manifest->variable_count, sizeof *module->variables);
    for (int i = 0; ok && i < manifest->app.kernel_count; i++)
        ok = check(
            driver.cuModuleGetFunction(&module->kernels[i], handle, manifest->kernels[i].symbol),
            word_printf("cannot load the kernel %.60s", manifest->app.kernels[i]).text, err);
    for (int i = 0; ok && i < manifest->variable_count; i++)
        ok = find_variable(module, handle, manifest->variables[i], err);
    for (int i = 0; ok && i < manifest->app.symbol_count; i++)
        ok = find_symbol(module, handle, i, err);
    return ok;
}

/* The first call comes before there is a second stream. */
static bool attach(struct stream *stream, const struct extent **variables, int *count,
                   struct error *err)
{
    const bool shares = gpu.first_module && gpu.first_module->variable_count == 0;

    stream->module = shares ? gpu.first_module : memory_new(1, sizeof *stream->module);
    if (!gpu.first_module)
        gpu.first_module = stream->module;
    if (!shares && !load_module(stream->module, err))
        return false;
    *variables = stream->module->variables;
    *count = stream->module->variable_count;
    return true;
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

static void release(struct extent allocation)
{
    driver.cuMemFree(allocation.address);
}

static void protect(struct extent allocation, bool is_read_only)
{
    (void)allocation, (void)is_read_only;
}

static bool upload(struct stream *stream, uint64_t address, const void *bytes, size_t size,
                   struct error *err)
{
    /* From pageable memory, the driver has taken its own copy by the time that this returns. */
    return check(driver.cuMemcpyHtoDAsync(address, bytes, size, stream->handle),
                 "cannot copy to the GPU", err);
}

static bool finish(struct stream *stream, struct error *err)
{
    return check(driver.cuStreamSynchronize(stream->handle), "the GPU failed", err);
}

static bool download(struct stream *stream, void *bytes, uint64_t address, size_t size,
                     struct error *err)
{
    return check(driver.cuMemcpyDtoHAsync(bytes, address, size, stream->handle),
                 "cannot copy from the GPU", err) &&
           finish(stream, err);
}

static bool set_bytes(struct stream *stream, uint64_t address, unsigned char byte, size_t size,
                      struct error *err)
{
    return check(driver.cuMemsetD8Async(address, byte, size, stream->handle),
                 "cannot fill a buffer", err);
}

static bool copy(struct stream *stream, uint64_t to, uint64_t from, size_t size, struct error *err)
{
    return check(driver.cuMemcpyDtoDAsync(to, from, size, stream->handle), "cannot copy a buffer",
                 err);
}

static bool allow_shared(struct module *module, int kernel, unsigned size_bytes, struct error *err)
{
    pthread_mutex_lock(&gpu.lock);
    const bool ok = size_bytes <= module->shared_bytes[kernel] ||
                    check(driver.cuFuncSetAttribute(module->kernels[kernel],
                                                    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                                    (int)size_bytes),
                          "this GPU has too little shared memory", err);
    module->shared_bytes[kernel] = GREATER(module->shared_bytes[kernel], size_bytes);
    pthread_mutex_unlock(&gpu.lock);
    return ok;
}

static bool launch(struct stream *stream, int kernel, const struct lull_launch *launch,
                   struct error *err)
{
    const unsigned *grid = launch->grid, *block = launch->block;

    if (launch->shared_bytes && !allow_shared(stream->module, kernel, launch->shared_bytes, err))
        return false;
    const CUresult result = driver.cuLaunchKernel(
        stream->module->kernels[kernel], grid[0], grid[1], grid[2], block[0], block[1], block[2],
        launch->shared_bytes, stream->handle, launch->args, NULL);
    if (check(result, "cannot launch the kernel", err))
        return true;
    /* Such as a block that is larger than the kernel's __launch_bounds__. */
    return result == CUDA_ERROR_INVALID_VALUE && error_recode(err, ERR_UNIT);
}

static bool begin_slice(struct stream *stream, int slot, struct error *err)
{
    return check(driver.cuEventRecord(stream->begun[slot], stream->handle), "cannot begin a slice",
                 err);
}

static bool end_slice(struct stream *stream, int slot, struct error *err)
{
    return check(driver.cuEventRecord(stream->ended[slot], stream->handle), "cannot end a slice",
                 err);
}

static bool await_slice(struct stream *stream, int slot, double *elapsed_ns, struct error *err)
{
    float elapsed_ms = 0;
    const bool ok = check(driver.cuEventSynchronize(stream->ended[slot]), "the GPU failed", err) &&
                    check(driver.elapsed_ms(&elapsed_ms, stream->begun[slot], stream->ended[slot]),
                          "cannot time a slice", err);

    *elapsed_ns = 1e6 * elapsed_ms;
    return ok;
}

static uint64_t locate(const struct stream *stream, int symbol)
{
    return stream->module->symbols[symbol];
}

const struct backend cuda_backend = {
    open_gpu, capacity,    start_thread, load,        open_stream, attach, allocate,
    release,  protect,     upload,       download,    set_bytes,   copy,   launch,
    finish,   begin_slice, end_slice,    await_slice, locate,
};
