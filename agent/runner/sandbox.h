/* Confines the runner before any byte of a bundle is loaded. If a step fails, nothing runs. */
#pragma once

#include "common/error.h"

/* Drops other descriptors and the terminal, and makes the process die with its parent. */
bool sandbox_follow_parent(struct error *err);
/* For every runner of a bundle, first: that, and it drops all privileges. */
bool sandbox_enter(struct error *err);
/* Before any thread starts: the process will get only the CPU time that no other wants. */
void sandbox_give_way(void);

/* For the CPU. After these the process can compute, use the descriptors that it is given, and no
 * more: any other system call ends it. That takes seccomp alone. */
bool sandbox_before_threads(struct error *err);
bool sandbox_for_cpu(int64_t memory_bytes, struct error *err);
/* dlopen for a descriptor, under that confinement. Takes over `fd`. */
void *sandbox_load_library(int fd);

/* For a GPU, whose driver needs some files: Landlock says which. */
struct gpu_sandbox {
    bool accepts_no_landlock;
    const char *driver_folder;
};

/* Must come while there is one thread: the driver's threads would escape a later call. */
bool sandbox_before_driver(const struct gpu_sandbox *sandbox, struct error *err);
/* Narrows the files to the GPU's own device nodes, and adds seccomp for all threads. */
bool sandbox_after_context(const struct gpu_sandbox *sandbox, struct error *err);
