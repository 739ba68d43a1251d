/* What an executable says about itself, and the libraries that it needs. Nothing of it is run. */
#pragma once

#include "common/file.h"
#include "common/json.h"

struct executable {
    bool is_dynamic;
    bool uses_gpu;
    int least_arch, least_driver; /* 0 where it does not say */
};

/* Takes an ELF file for this machine's processor, a library too, or a script that begins with #!.
 */
bool executable_read(const char *path, struct executable *executable, struct error *err);
/* Adds, to an object of paths by name, each library that the loader would load here for a dynamic
 * executable or library. glibc and the driver are left out, since every host has its own. Sets
 * *uses_gpu if it needs the driver or one of CUDA's libraries. */
bool executable_add_libraries(const char *path, json_t *libraries, bool *uses_gpu,
                              struct error *err);
/* Whether a library of this name must be the host's own. */
bool library_is_of_host(const char *name);
/* From the variable NVCC, the PATH, or the usual place; with no link in it. */
bool toolkit_find_nvcc(struct path *nvcc, struct error *err);
