#include "server/http/paths.h"

#include <stdio.h>
#include <string.h>

bool path_matches(const char *pattern, const char *path,
                  char parts[ROUTE_MAX_PARTS][ROUTE_PART_BYTES])
{
    for (int part = 0; *pattern; pattern++) {
        const size_t size = strcspn(path, "/");

        if (*pattern == '*' ? size == 0 || size >= ROUTE_PART_BYTES : *pattern != *path)
            return false;
        if (*pattern == '*')
            snprintf(parts[part++], ROUTE_PART_BYTES, "%.*s", (int)size, path);
        path += *pattern == '*' ? size : 1;
    }
    return !*path;
}
