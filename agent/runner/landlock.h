/* Landlock: a list of the only files that this thread, and those that it starts, may open. */
#pragma once

#include "common/error.h"

enum landlock_use {
    LANDLOCK_READ,
    LANDLOCK_READ_WRITE, /* and ioctl; never making or removing */
    LANDLOCK_READ_RUN,
    LANDLOCK_ANYTHING, /* for a folder */
};

struct landlock {
    int version; /* of the kernel's interface */
    int fd;
};

/* ERR_NOT_FOUND means that this kernel has no Landlock, or has it turned off. */
bool landlock_begin(struct landlock *rules, struct error *err);
/* A folder allows all that is beneath it. A path that does not exist is passed over. */
void landlock_allow(const struct landlock *rules, const char *path, enum landlock_use use);
/* Also ends `rules`. Where the kernel can, it bars TCP and signals to outside processes too. */
bool landlock_enforce(struct landlock *rules, struct error *err);
