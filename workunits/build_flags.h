/* The "flags" of app.json. Some of a compiler's options run other programs, and nvcc passes others
 * through a shell, so only those listed here get near a command line, and macros never do. */
#pragma once

#include "common/json.h"

#define BUILD_MAX_FLAGS 64

/* Start from {0}, and call build_flags_free whatever happens. The lists end with NULL. */
struct build_flags {
    struct text macros; /* as lines of source */
    const char *for_gpu[BUILD_MAX_FLAGS + 1], *for_cpu[BUILD_MAX_FLAGS + 1];
    int gpu_count, cpu_count;
    bool is_cpp20;
    struct arena arena;
};

bool build_flags_read(const json_t *declaration, struct build_flags *flags, struct error *err);
const char *build_flags_standard(const struct build_flags *flags);
void build_flags_free(struct build_flags *flags);
