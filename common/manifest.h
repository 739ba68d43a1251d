/* A bundle's manifest.json: the app, its kernels' signatures, its code and its files. Any key
 * that this reader does not know is an error. */
#pragma once

#include "common/device.h"
#include "common/unit.h"

#define MANIFEST_TYPE "lull-bundle"
/* A bundle has the first format unless it uses something newer, so that older agents run it. */
#define MANIFEST_FORMAT 1
#define MANIFEST_NEWEST_FORMAT 2
#define MANIFEST_FILE "manifest.json"
#define SIGNATURE_FILE "manifest.json.minisig"
#define MANIFEST_MAX_BYTES MIB
#define MANIFEST_MAX_FILES (APP_MAX_BUFFERS + 2)
#define MANIFEST_MAX_VARIABLES 1024
#define CODE_MAX_BYTES GIB
#define KERNEL_MAX_STRUCT_BYTES (4 * KIB) /* all of a launch's together, as every GPU allows */
#define SYMBOL_MAX_VALUE_BYTES (64 * KIB)
/* What a kernel's signature calls a pointer. */
#define POINTER_PARAM "buffer"
#define CONST_POINTER_PARAM "const buffer"

enum bundle_kind {
    BUNDLE_KERNELS,
    BUNDLE_PROGRAM,
};

struct kernel {
    const char *symbol; /* in the fatbin */
    struct kernel_param {
        bool is_pointer, is_const;
        enum scalar type;
        size_t struct_bytes; /* or 0, unless it is a struct */
    } * params;
    int param_count;
};

/* A variable that the plan names. */
struct symbol {
    const char *name; /* in the fatbin */
    size_t size_bytes;
};

struct bundle_file {
    const char *name;
    struct file_ref ref;
};

struct manifest {
    struct hash id;
    int64_t size_bytes;
    int format;
    enum bundle_kind kind;
    struct app app;
    struct kernel *kernels; /* in the order of app.kernels */
    struct symbol *symbols; /* and of app.symbols */
    uint64_t
        writable; /* a bit for each buffer that the plan passes to a pointer that is not const */
    struct bundle_file files[MANIFEST_MAX_FILES];
    int file_count;

    const struct bundle_file *fatbin; /* or NULL */
    int least_arch, least_driver;
    const char **variables; /* the module's __device__ and __constant__ ones */
    int variable_count;

    const struct bundle_file *cpu_variant; /* or NULL */
    const char *machine;

    const struct program_spec *program; /* or NULL: see program.h */
};

/* Whoever does not trust the text checks its signature first. */
bool manifest_parse(const struct text *text, struct manifest **manifest, struct error *err);
void manifest_free(struct manifest *manifest);
const struct bundle_file *manifest_find_file(const struct manifest *manifest, const char *name);
bool manifest_has_code_for(const struct manifest *manifest, const struct device *device);
/* The same, with an error that says what is missing. */
bool manifest_runs_on(const struct manifest *manifest, const struct device *device,
                      struct error *err);
/* The files that a runner on such a device loads: its code, then each table's, in order. */
int manifest_files_for(const struct manifest *manifest, enum device_kind kind,
                       const struct bundle_file *files[MANIFEST_MAX_FILES]);
/* As "a GPU of compute capability 7.5 or newer with ..., or an x86_64 CPU". */
void manifest_describe_devices(const struct manifest *manifest, struct text *text);
