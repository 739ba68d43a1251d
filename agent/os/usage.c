#include "agent/os/usage.h"

#include <sys/resource.h>
#include <time.h>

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
