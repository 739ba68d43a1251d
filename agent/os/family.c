#include "agent/os/family.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/os/kernel_file.h"
#include "common/file.h"

/* In /proc/PID/stat, counting from the state. */
enum {
    FIELD_PARENT = 1,
    FIELD_FIRST_TIME = 11,
    FIELD_LAST_TIME = 14,
};

#define MOST_GENERATIONS 4096

struct relative {
    int64_t pid, parent, ticks;
};

struct census {
    struct relative *list;
    int count;
};

/* All zeros if there is no such process. */
static struct relative look_up(int64_t pid)
{
    struct relative found = {0};
    char line[512] = "", *rest = NULL;

    if (pid > 0)
        kernel_file_read(AT_FDCWD, word_printf("/proc/%" PRId64 "/stat", pid).text, line,
                         sizeof line);
    char *field = strrchr(line, ')') ? strtok_r(strrchr(line, ')') + 1, " ", &rest) : NULL;
    found.pid = field ? pid : 0;
    for (int i = 0; field && i <= FIELD_LAST_TIME; i++, field = strtok_r(NULL, " ", &rest)) {
        if (i == FIELD_PARENT)
            found.parent = strtoll(field, NULL, 10);
        else if (i >= FIELD_FIRST_TIME)
            found.ticks += strtoll(field, NULL, 10);
    }
    return found;
}

static void add_process(void *context, const char *name)
{
    const struct relative found = look_up(strtoll(name, NULL, 10));
    struct census *census = context;

    if (!found.pid)
        return;
    census->list = memory_grow(census->list, census->count, sizeof found);
    census->list[census->count++] = found;
}

/* Moves the process, or else its children, to the end of the members. Returns their new count. */
static int admit(struct census *census, int member_count, int64_t pid, bool wants_children)
{
    for (int i = member_count; i < census->count; i++) {
        const struct relative other = census->list[i];

        if ((wants_children ? other.parent : other.pid) != pid)
            continue;
        census->list[i] = census->list[member_count];
        census->list[member_count++] = other;
    }
    return member_count;
}

int64_t family_cpu_ms(pid_t head)
{
    struct census census = {0};
    int64_t ticks = 0;

    folder_each("/proc", add_process, &census);
    for (int i = 0, members = admit(&census, 0, head, false); i < members; i++) {
        ticks += census.list[i].ticks;
        members = admit(&census, members, census.list[i].pid, true);
    }
    free(census.list);
    return ticks * 1000 / sysconf(_SC_CLK_TCK);
}

bool family_has(pid_t head, int64_t pid)
{
    for (int i = 0; i < MOST_GENERATIONS && pid > 1 && pid != head; i++)
        pid = look_up(pid).parent;
    return head > 0 && pid == head;
}
