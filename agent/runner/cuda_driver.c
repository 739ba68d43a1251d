#include "agent/runner/cuda_driver.h"

#include <dlfcn.h>
#include <stdio.h>

#include "agent/runner/backend.h"

#define QUOTE(name) #name

static bool find_call(void *library, const char *name, void *place, struct error *err)
{
    *(void **)place = dlsym(library, name);
    return *(void **)place ||
           error_set(err, ERR_SYSTEM, "the NVIDIA driver is too old: it lacks %s", name);
}

bool cuda_driver_open(struct cuda_driver *driver, struct error *err)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    Dl_info found;
    bool ok = true;

    if (!library)
        return error_set(err, ERR_SYSTEM,
                         "no NVIDIA driver is installed (libcuda.so.1 does not load)");
#define FIND_CALL(name) ok = ok && find_call(library, QUOTE(name), &driver->name, err);
    DRIVER_CALLS(FIND_CALL)
#undef FIND_CALL
    if (!ok || !find_call(library, "cuEventElapsedTime", &driver->elapsed_ms, err))
        return false;
    driver->folder =
        path_parent(dladdr(dlsym(library, "cuInit"), &found) ? found.dli_fname : "/usr/lib/");
    /* The driver would open this when it first meets PTX, and by then no file can be opened. */
    dlopen("libnvidia-ptxjitcompiler.so.1", RTLD_NOW);
    return true;
}

bool cuda_check(const struct cuda_driver *driver, CUresult result, const char *doing,
                struct error *err)
{
    const char *name = NULL, *text = NULL;

    if (result == CUDA_SUCCESS)
        return true;
    driver->cuGetErrorName(result, &name);
    driver->cuGetErrorString(result, &text);
    return error_set(err, ERR_SYSTEM, "%s: %s (%s)", doing, text ? text : "unknown error",
                     name ? name : word_printf("%d", result).text);
}

static void format_uuid(const CUuuid *uuid, char id[NAME_BYTES])
{
    int at = snprintf(id, NAME_BYTES, "GPU");

    for (int i = 0; i < 16; i++)
        at += snprintf(id + at, (size_t)(NAME_BYTES - at), "%s%02x",
                       i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "",
                       (unsigned char)uuid->bytes[i]);
}

static bool describe(const struct cuda_driver *driver, CUdevice handle, struct device *device,
                     struct error *err)
{
    int major = 0, minor = 0;
    size_t total_bytes = 0;
    CUuuid uuid;

    *device = (struct device){.kind = DEVICE_CUDA};
    const CUresult results[] = {
        driver->cuDeviceGetUuid_v2(&uuid, handle),
        driver->cuDeviceGetName(device->model, sizeof device->model - 1, handle),
        driver->cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle),
        driver->cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle),
        driver->cuDeviceTotalMem(&total_bytes, handle),
        driver->cuDriverGetVersion(&device->driver),
    };
    for (size_t i = 0; i < COUNT_OF(results); i++)
        if (!cuda_check(driver, results[i], "cannot describe a GPU", err))
            return false;
    format_uuid(&uuid, device->id);
    text_make_printable(device->model);
    device->arch = 10 * major + minor;
    device->memory_bytes = GREATER((int64_t)total_bytes - DEVICE_CONTEXT_BYTES, 0);
    return true;
}

static bool measure(const struct cuda_driver *driver, CUdevice handle, int64_t *capacity,
                    struct error *err)
{
    const char *doing = "cannot describe a GPU";
    int processors = 0, threads = 0;
    const bool ok =
        cuda_check(driver,
                   driver->cuDeviceGetAttribute(&processors,
                                                CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, handle),
                   doing, err) &&
        cuda_check(driver,
                   driver->cuDeviceGetAttribute(
                       &threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, handle),
                   doing, err);

    *capacity = (int64_t)processors * threads;
    return ok;
}

bool cuda_find_device(const struct cuda_driver *driver, const char *id, CUdevice *handle,
                      int64_t *capacity, struct error *err)
{
    struct device device;
    int count = 0;

    if (!cuda_check(driver, driver->cuDeviceGetCount(&count), "cannot count the GPUs", err))
        return false;
    for (int i = 0; i < count; i++) {
        if (!cuda_check(driver, driver->cuDeviceGet(handle, i), "cannot open a GPU", err) ||
            !describe(driver, *handle, &device, err))
            return false;
        if (text_equal(device.id, id))
            return measure(driver, *handle, capacity, err);
    }
    return error_set(err, ERR_SYSTEM, "the driver no longer sees %s", id);
}

bool cuda_list_devices(struct device gpus[HOST_MAX_DEVICES], int *count, struct error *err)
{
    struct cuda_driver driver;
    CUdevice handle;

    if (!cuda_driver_open(&driver, err) ||
        !cuda_check(&driver, driver.cuInit(0), "the NVIDIA driver did not start", err) ||
        !cuda_check(&driver, driver.cuDeviceGetCount(count), "cannot count the GPUs", err))
        return false;
    *count = LESSER(*count, HOST_MAX_DEVICES - 1); /* one place is the CPU's */
    for (int i = 0; i < *count; i++)
        if (!cuda_check(&driver, driver.cuDeviceGet(&handle, i), "cannot open a GPU", err) ||
            !describe(&driver, handle, &gpus[i], err))
            return false;
    return *count > 0 || error_set(err, ERR_SYSTEM, "the NVIDIA driver sees no GPU");
}
