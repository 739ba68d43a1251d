#include "agent/os/usage.h"

#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static int64_t cpu_ms_of(int whose)
{
    struct rusage usage = {0};

    getrusage(whose, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000;
}

int64_t usage_own_cpu_ms(void)
{
    return cpu_ms_of(RUSAGE_SELF) + cpu_ms_of(RUSAGE_CHILDREN);
}

int64_t usage_cpu_ms_of(pid_t pid)
{
    struct timespec used;
    clockid_t clock;

    if (!pid || clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
        return 0;
    return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

static int unmap_code(struct dl_phdr_info *object, size_t size, void *unused)
{
    const uintptr_t page_bytes = (uintptr_t)sysconf(_SC_PAGESIZE);

    (void)size, (void)unused;
    /* Only a library that is a file can be read in again. */
    for (int i = 0; object->dlpi_name[0] == '/' && i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        const uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        const uintptr_t from = ROUND_UP(start, page_bytes),
                        to = (start + segment->p_memsz) / page_bytes * page_bytes;

        if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) && from < to)
            madvise((void *)from, to - from, MADV_DONTNEED); /* NOLINT(performance-no-int-to-ptr) */
    }
    return 0;
}

void usage_shed_memory(void)
{
    malloc_trim(0);
    dl_iterate_phdr(unmap_code, NULL);
}

bool usage_sees_all_processes(void)
{
    /* The kernel's PROC_PID_INIT_INO. */
    const ino_t first_namespace = 0xEFFFFFFC;
    struct stat status;

    return stat("/proc/self/ns/pid", &status) == 0 && status.st_ino == first_namespace;
}
