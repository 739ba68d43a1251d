#include "common/ram.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/file.h"

static int64_t read_limit(const char *path)
{
    struct text limit = {0};
    struct error unused;
    const int64_t bytes =
        file_read(path, KIB, &limit, &unused) && isdigit((unsigned char)text_string(&limit)[0])
            ? strtoll(limit.bytes, NULL, 10)
            : INT64_MAX;

    text_free(&limit);
    return bytes;
}

/* A group is bound by those above it. In a container, the top one is often all that can be seen. */
static int64_t least_on_the_way_up(const char *top, char *group, const char *file)
{
    int64_t least = INT64_MAX;

    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        const int64_t bytes = read_limit(path_printf("%s%s/%s", top, group, file).text);
        least = LESSER(least, bytes);
    }
    return least;
}

/* A line is NUMBER:CONTROLLERS:GROUP, and version 2 names no controller. */
static int64_t limit_of_line(const char *root, char *line)
{
    const struct path top = path_printf("%s/sys/fs/cgroup", root);
    char *rest = line + strcspn(line, ":");

    if (text_starts_with(rest, "::"))
        return least_on_the_way_up(top.text, rest + strlen("::"), "memory.max");
    if (text_starts_with(rest, ":memory:"))
        return least_on_the_way_up(path_join(top.text, "memory").text, rest + strlen(":memory:"),
                                   "memory.limit_in_bytes");
    return INT64_MAX;
}

int64_t ram_cgroup_limit_bytes(const char *root)
{
    struct text groups = {0};
    struct error unused;
    int64_t least = INT64_MAX;

    file_read(path_printf("%s/proc/self/cgroup", root).text, 64 * KIB, &groups, &unused);
    for (char *rest = groups.bytes; rest;) {
        const int64_t bytes = limit_of_line(root, strsep(&rest, "\n"));

        least = LESSER(least, bytes);
    }
    text_free(&groups);
    return least;
}

int64_t ram_offered_bytes(void)
{
    const int64_t machine_bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    const int64_t limit_bytes = ram_cgroup_limit_bytes("");

    return LESSER(machine_bytes, limit_bytes) / 2;
}
