/* Which programs are running. Each call walks /proc, so make one every few seconds at most. */
#pragma once

#include <sys/types.h>

#include "common/text.h"

/* Whether a program of a list, separated by commas, is running; `found` is its name in the list.
 * Case, folders (Wine's too) and a final ".exe" make no difference. An empty list costs nothing. */
bool programs_find(const char *root, const char *list, char found[NAME_BYTES]);

/* A display server that runs as a lower one is somebody's, but does not say whose. */
#define FIRST_PERSON_UID 1000

struct desktop_process {
    uid_t uid;
    char name[NAME_BYTES];
};

/* Whether a display server or compositor for a real screen is running, for machines without
 * logind. A person's is preferred to one of root or of a greeter. */
bool programs_find_desktop(const char *root, struct desktop_process *found);
