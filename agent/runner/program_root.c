/* The new root is the current folder while it is built: relative paths are in it, and absolute
 * paths are the host's. */
#include "agent/runner/program_root.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/runner/program_system.h"
#include "common/program_job.h"

/* Any folder would do that every system has, and that holds no file of a job's. */
#define BUILDING_SITE "/dev/pts"
#define HOST_NAME "lull"
#define LARGEST_PAGE_BYTES (64 * KIB)
/* The folders and places that the job's own names need, at two bytes to a folder. */
#define OWN_SCRATCH_FILES(name) (int64_t)(strlen(name) / 2 + 1)

/* The kernel's mount_setattr, which older C libraries lack. */
#define CALL_MOUNT_SETATTR 442
#define ALL_BENEATH 0x8000
#define READ_ONLY 1
#define NO_SETUID 2
#define NO_DEVICES 4

/* What the distribution installed. Not /usr/local, /usr/src or /opt, where owners keep things. */
static const char *const system_paths[] = {
    "/usr/bin", "/usr/lib", "/usr/lib64",       "/usr/libexec",      "/usr/share",
    "/bin",     "/lib",     "/etc/ld.so.cache", "/etc/alternatives", "/lib64"};

static bool mount_new(const char *type, const char *place, unsigned long flags, const char *options,
                      struct error *err)
{
    return folder_make(place, 0777, err) &&
           (mount(type, place, type, flags | MS_NOSUID, options) == 0 ||
            error_errno(err, "cannot mount a %s", type));
}

static bool restrict_mount(const char *place, unsigned flags, uint64_t attributes,
                           struct error *err)
{
    const uint64_t change[4] = {attributes | NO_SETUID};

    return syscall(CALL_MOUNT_SETATTR, AT_FDCWD, place, flags, change, sizeof change) == 0 ||
           error_errno(err, "cannot make /%s read-only", place);
}

static bool bind_mount(const char *from, const char *place, struct error *err)
{
    return mount(from, place, NULL, MS_BIND | MS_REC, NULL) == 0 ||
           error_errno(err, "cannot show %s to the program", from);
}

/* Read-only. A device can still be written to, but not changed. */
static bool show(const char *from, const char *place, struct error *err)
{
    struct stat status;

    if (stat(from, &status) != 0)
        return error_errno(err, "cannot find %s", from);
    if (!folder_make(S_ISDIR(status.st_mode) ? place : path_parent(place).text, 0777, err))
        return false;
    if (!file_exists(place) && mknod(place, S_IFREG | 0444, 0) != 0)
        return error_errno(err, "cannot make a place for %s", from);
    return bind_mount(from, place, err) &&
           restrict_mount(place, ALL_BENEATH,
                          READ_ONLY | (S_ISCHR(status.st_mode) ? 0 : NO_DEVICES), err);
}

static bool show_if_present(const char *path, struct error *err)
{
    return !file_exists(path) || show(path, path + 1, err);
}

static bool make_link(const char *target, const char *place, struct error *err)
{
    return symlink(target, place) == 0 || error_errno(err, "cannot make the link /%s", place);
}

static bool add_system(struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(system_paths); i++)
        if (!show_if_present(system_paths[i], err))
            return false;
    return true;
}

static bool add_kernel_views(bool is_root, struct error *err)
{
    /* These tell of the owner's keys, processes and typing. */
    static const char *const covered[] = {"proc/keys",       "proc/key-users", "proc/interrupts",
                                          "proc/timer_list", "proc/cmdline",   "proc/sched_debug"};

    if (!mount_new("proc", "proc", MS_NODEV | MS_NOEXEC, NULL, err) ||
        !mount_new("sysfs", "sys", MS_NODEV | MS_NOEXEC | MS_RDONLY, NULL, err))
        return system_refuse(SYSTEM_PROC, is_root, err);
    for (size_t i = 0; i < COUNT_OF(covered); i++)
        if (file_exists(covered[i]) && !show("/dev/null", covered[i], err))
            return false;
    return true;
}

static bool add_devices(const struct init_setup *setup, struct error *err)
{
    static const char *const plain[] = {"/dev/null", "/dev/zero", "/dev/full", "/dev/random",
                                        "/dev/urandom"};

    for (size_t i = 0; i < COUNT_OF(plain); i++)
        if (!show_if_present(plain[i], err))
            return false;
    return make_link("/proc/self/fd", "dev/fd", err) && make_link("fd/0", "dev/stdin", err) &&
           make_link("fd/1", "dev/stdout", err) && make_link("fd/2", "dev/stderr", err) &&
           (!setup->job->has_terminal ||
            mount_new("devpts", "dev/pts", MS_NOEXEC, "ptmxmode=666,max=1", err));
}

static bool is_shown(const char *folder)
{
    for (size_t i = 0; i < COUNT_OF(system_paths); i++)
        if (text_starts_with(path_printf("%s/", folder).text,
                             path_printf("%s/", system_paths[i]).text))
            return true;
    return false;
}

/* Where the driver is not among the system's files, its folder may hold more than the driver. */
static bool add_driver(const char *folder, struct error *err)
{
    glob_t found = {0};
    bool ok = true;

    if (is_shown(folder))
        return true;
    glob(path_join(folder, "lib{cuda.so,nvidia-}*").text, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; ok && i < found.gl_pathc; i++)
        ok = show_if_present(found.gl_pathv[i], err);
    globfree(&found);
    return ok;
}

static bool add_gpu(const struct gpu_place *gpu, struct error *err)
{
    const struct word node = word_printf("/dev/nvidia%d", gpu->minor);

    return !gpu->exists || (add_driver(gpu->folder.text, err) &&
                            (gpu->minor < 0 || (show(node.text, node.text + 1, err) &&
                                                show("/dev/nvidiactl", "dev/nvidiactl", err) &&
                                                show("/dev/nvidia-uvm", "dev/nvidia-uvm", err))));
}

static struct word scratch_options(const struct program_job *job)
{
    int64_t size_bytes = job->limits.scratch_bytes, files = PROGRAM_MOST_SCRATCH_FILES;
    struct stat status;

    for (int i = 0; i < job->input_count; i++) {
        files += OWN_SCRATCH_FILES(job->inputs[i].name);
        if (program_job_writes(job, job->inputs[i].name) && stat(job->inputs[i].path, &status) == 0)
            size_bytes += ROUND_UP(status.st_size, LARGEST_PAGE_BYTES);
    }
    for (int i = 0; i < job->output_count; i++)
        files += OWN_SCRATCH_FILES(job->outputs[i].name);
    return word_printf("size=%lld,nr_inodes=%lld", (long long)size_bytes, (long long)files);
}

static bool share_scratch(const char *part, const char *place, struct error *err)
{
    return folder_make(part, 0777, err) && folder_make(place, 0777, err) &&
           bind_mount(part, place, err);
}

/* Three folders of one file system, and so under one limit. The last covers the other two. */
static bool add_scratch(const struct program_job *job, struct error *err)
{
    return mount_new("tmpfs", "scratch", MS_NODEV, scratch_options(job).text, err) &&
           share_scratch("scratch/tmp", "tmp", err) &&
           share_scratch("scratch/shm", "dev/shm", err) &&
           share_scratch("scratch/work", "scratch", err);
}

static bool copy(const char *from, const char *place, mode_t mode, struct error *err)
{
    int source = -1, target = -1;
    ssize_t size = -1;

    if (!folder_make(path_parent(place).text, 0777, err) || !file_open(from, &source, NULL, err))
        return false;
    target = open(place, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    while (target >= 0 && (size = sendfile(target, source, NULL, GIB)) > 0)
        continue;
    const bool ok = size == 0 || error_errno(err, "cannot copy %s for the program", from);
    file_close(&source);
    file_close(&target);
    return ok;
}

/* Whether the program could use a plain file where it lies. `need` is of R_OK and X_OK, which have
 * the values of a mode's bits for other users. */
static bool is_usable(const char *path, int need, bool is_code, bool is_root)
{
    struct statvfs mounted;
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           (is_root ? (int)(status.st_mode & (mode_t)need) == need : access(path, need) == 0) &&
           statvfs(path, &mounted) == 0 && !(is_code && (mounted.f_flag & ST_NOEXEC));
}

static bool add_own_files(const struct init_setup *setup, struct error *err)
{
    for (int i = 0; i < setup->job->file_count; i++) {
        const struct program_file *file = &setup->job->files[i];
        const struct path place = path_join("app", file->name);

        if (!(is_usable(file->path, i == 0 ? R_OK | X_OK : R_OK, true, setup->is_root)
                  ? show(file->path, place.text, err)
                  : copy(file->path, place.text, 0555, err)))
            return false;
    }
    return true;
}

static bool add_input(const struct init_setup *setup, int index, struct error *err)
{
    const struct program_file *input = &setup->job->inputs[index];
    const struct path place = path_join("scratch", input->name);
    const struct word spare = word_printf("inputs/%d", index);

    if (program_job_writes(setup->job, input->name))
        return copy(input->path, place.text, 0666, err);
    if (is_usable(input->path, R_OK, false, setup->is_root))
        return show(input->path, place.text, err);
    return copy(input->path, spare.text, 0444, err) && show(spare.text, place.text, err);
}

static bool fill_scratch(const struct init_setup *setup, struct error *err)
{
    const struct program_job *job = setup->job;

    for (int i = 0; i < job->input_count; i++)
        if (!add_input(setup, i, err))
            return false;
    for (int i = 0; i < job->output_count; i++)
        if (!folder_make(path_parent(path_join("scratch", job->outputs[i].name).text).text, 0777,
                         err))
            return false;
    return true;
}

static bool begin(bool is_root, struct error *err)
{
    umask(0);
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
        mount("tmpfs", BUILDING_SITE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") == 0 &&
        chdir(BUILDING_SITE) == 0 && sethostname(HOST_NAME, strlen(HOST_NAME)) == 0)
        return true;
    return error_errno(err, "cannot mount in a user namespace") ||
           system_refuse(SYSTEM_MOUNTS, is_root, err);
}

/* The old root lands on top of the new one, and is taken off. */
static bool move_in(struct error *err)
{
    return restrict_mount(".", 0, READ_ONLY, err) &&
           ((syscall(SYS_pivot_root, ".", ".") == 0 && umount2(".", MNT_DETACH) == 0 &&
             chdir(ROOT_SCRATCH) == 0) ||
            error_errno(err, "cannot change to the program's root folder"));
}

bool root_enter(const struct init_setup *setup, struct error *err)
{
    return begin(setup->is_root, err) && add_system(err) && add_kernel_views(setup->is_root, err) &&
           add_scratch(setup->job, err) && add_devices(setup, err) && add_gpu(&setup->gpu, err) &&
           add_own_files(setup, err) && fill_scratch(setup, err) && move_in(err);
}
