#include "agent/runner/program_gpu.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/channel.h"
#include "common/device.h"
#include "common/process.h"

#define DRIVER "libcuda.so.1"

/* The calls are declared here, so that programs run in a build without the toolkit too. */
static bool find_call(void *library, const char *name, void *place, struct error *err)
{
    *(void **)place = dlsym(library, name);
    return *(void **)place ||
           error_set(err, ERR_SYSTEM, "the NVIDIA driver is too old: it lacks %s", name);
}

static bool find_minor(const char *device_id, int *minor, struct error *err)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY), *device;
    int (*init)(void), (*find)(const char *, void **), (*get_minor)(void *, int *);

    if (!library)
        return error_set(err, ERR_SYSTEM,
                         "NVML is not installed (libnvidia-ml.so.1 does not load)");
    return find_call(library, "nvmlInit_v2", &init, err) &&
           find_call(library, "nvmlDeviceGetHandleByUUID", &find, err) &&
           find_call(library, "nvmlDeviceGetMinorNumber", &get_minor, err) &&
           ((init() == 0 && find(device_id, &device) == 0 && get_minor(device, minor) == 0) ||
            error_set(err, ERR_SYSTEM, "the driver no longer sees %s", device_id));
}

static bool locate(const char *device_id, struct gpu_place *place, struct error *err)
{
    void *library = dlopen(DRIVER, RTLD_LAZY);
    Dl_info found;

    if (!library || !dladdr(dlsym(library, "cuInit"), &found) ||
        !realpath(path_parent(found.dli_fname).text, place->folder.text))
        return error_set(err, ERR_SYSTEM,
                         "no NVIDIA driver is installed (" DRIVER " does not load)");
    place->minor = -1;
    place->exists = !file_exists("/dev/nvidiactl") || find_minor(device_id, &place->minor, err);
    return place->exists;
}

bool gpu_locate(const char *device_id, struct gpu_place *place, struct error *err)
{
    struct answer {
        struct gpu_place place;
        struct error err;
    } * answer;

    *place = (struct gpu_place){0};
    if (text_equal(device_id, CPU_DEVICE_ID))
        return true;
    answer = mmap(NULL, sizeof *answer, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (answer == MAP_FAILED)
        return error_errno(err, "cannot look for the GPU");
    error_record(&answer->err, ERR_SYSTEM, "the look for the GPU failed");
    const pid_t pid = fork();
    if (pid == 0) {
        close(CHANNEL_FD);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit(!locate(device_id, &answer->place, &answer->err));
    }
    if (pid > 0)
        process_wait(pid);
    *place = answer->place;
    if (!place->exists)
        *err = answer->err;
    munmap(answer, sizeof *answer);
    return place->exists;
}

struct descriptors {
    struct path folder;
    bool has_driver;
};

static void note_descriptor(void *context, const char *number)
{
    struct descriptors *descriptors = context;
    char target[NAME_BYTES] = "";

    if (readlink(path_join(descriptors->folder.text, number).text, target, sizeof target - 1) > 0 &&
        text_starts_with(target, "/dev/nvidia"))
        descriptors->has_driver = true;
}

static bool holds_driver(pid_t pid)
{
    struct descriptors descriptors = {path_printf("/proc/%d/fd", pid), false};

    folder_each(descriptors.folder.text, note_descriptor, &descriptors);
    return descriptors.has_driver;
}

static void note_process(void *context, const char *name)
{
    struct gpu_holders *holders = context;
    const pid_t pid = (pid_t)strtol(name, NULL, 10);

    if (pid > 1 && holds_driver(pid) && holders->count++ < GPU_MOST_HOLDERS)
        holders->pids[holders->count - 1] = pid;
}

void gpu_find_holders(struct gpu_holders *holders)
{
    holders->count = 0;
    folder_each("/proc", note_process, holders);
}

/* Each takes a process, and 64 bytes of options that may all be zero. */
static bool call_for_each(void *library, const char *name, const struct gpu_holders *holders,
                          struct error *err)
{
    int (*call)(int pid, void *options), (*explain)(int result, const char **text);

    if (!find_call(library, name, &call, err) ||
        !find_call(library, "cuGetErrorString", &explain, err))
        return false;
    for (int i = 0; i < holders->count; i++) {
        const int result = call(holders->pids[i], (uint64_t[8]){0});
        const char *text = NULL;

        /* One that has ended meanwhile needs nothing. */
        if (result == 0 || (kill(holders->pids[i], 0) != 0 && errno == ESRCH))
            continue;
        explain(result, &text);
        return error_set(err, ERR_SYSTEM, "%s: %s (%d)", name, text ? text : "unknown error",
                         result);
    }
    return true;
}

static bool open_driver(const struct gpu_place *place, void **library, struct error *err)
{
    *library = dlopen(path_join(place->folder.text, DRIVER).text, RTLD_LAZY);
    return *library || error_set(err, ERR_SYSTEM, "%s", dlerror());
}

bool gpu_leave(const struct gpu_place *place, const struct gpu_holders *holders, struct error *err)
{
    void *library;

    if (holders->count > GPU_MOST_HOLDERS)
        return error_set(err, ERR_SYSTEM, "more than %d processes use the GPU", GPU_MOST_HOLDERS);
    return open_driver(place, &library, err) &&
           call_for_each(library, "cuCheckpointProcessLock", holders, err) &&
           call_for_each(library, "cuCheckpointProcessCheckpoint", holders, err);
}

bool gpu_return(const struct gpu_place *place, const struct gpu_holders *holders, struct error *err)
{
    int (*init)(unsigned flags);
    void *library;

    /* Restoring needs cuInit first, unless the card is in persistence mode. */
    return open_driver(place, &library, err) && find_call(library, "cuInit", &init, err) &&
           (init(0) == 0 || error_set(err, ERR_SYSTEM, "the NVIDIA driver did not start")) &&
           call_for_each(library, "cuCheckpointProcessRestore", holders, err) &&
           call_for_each(library, "cuCheckpointProcessUnlock", holders, err);
}
