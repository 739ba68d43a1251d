/* Compiling an app's sources, for GPUs with nvcc and for the CPU with the C++ compiler. Both work
 * in a scratch folder, where the app's own folder is reached through the link "app": so its path
 * is never on a compiler's command line, nor in a bundle. */
#pragma once

#include "common/app.h"
#include "workunits/build_flags.h"

#define FATBIN_FILE "kernels.fatbin"
#define CPU_VARIANT_FILE "cpu.so"

/* The file that a compiler blames for a kernel that it cannot find. */
#define KERNEL_NAME_PLACE "a kernel named in app.json"

struct compilation {
    const struct app *app;
    const json_t *sources; /* their paths, within the app's folder */
    const char *scratch;
    int least_arch;
    json_t *kernels;    /* the manifest's "kernels", which compiling fills in */
    struct text output; /* what the last compiler printed */
    json_t *symbols;    /* the manifest's "symbols", likewise */
    const struct build_flags *flags;
};

/* Each leaves its file in the scratch folder, and gives the manifest's "cuda" or "cpu".
 * ERR_NOT_FOUND means that the compiler is not installed. `only_arch` is 0 for all of them. */
bool compile_for_gpu(struct compilation *job, int only_arch, json_t **cuda, struct error *err);
bool compile_for_cpu(struct compilation *job, json_t **cpu, struct error *err);

/* For those two: writes a source file that includes the app's, and adds each kernel's signature
 * (declared with `qualifier`) and then what `add_entry` writes for it. */
typedef void entry_writer(struct text *source, int number, const char *kernel);
bool compile_write_source(const struct compilation *job, const char *name, const char *qualifier,
                          entry_writer *add_entry, const char *ending, struct error *err);
bool compile_write_file(const struct compilation *job, const char *name, const char *content,
                        struct error *err);
