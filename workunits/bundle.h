/* A bundle in a folder on this machine: built from an app, or opened as it is. */
#pragma once

#include "common/file.h"
#include "common/trust.h"

#define APP_FILE "app.json"

struct build_options {
    bool for_gpu, for_cpu;
    int only_arch; /* or 0 for all */
};

/* Start from {0}, and call bundle_close whatever happens. */
struct bundle {
    struct path folder;
    bool is_scratch;             /* the folder goes when the bundle is closed */
    struct text text, signature; /* the signature is empty if there is none */
    struct manifest *manifest;
};

/* Builds an app's folder, in a scratch folder. Warnings and compilers' messages go to stderr. */
bool bundle_build(const char *app_folder, const struct build_options *options,
                  struct bundle *bundle, struct error *err);
/* The same for an app.json that names a program. Its paths start from `app_folder`, or NULL. */
bool bundle_build_program(const char *app_folder, const json_t *declaration, struct bundle *bundle,
                          struct error *err);
/* Opens a bundle's folder and checks each file's hash, or builds an app's folder. */
bool bundle_open(const char *folder, const struct build_options *options, struct bundle *bundle,
                 struct error *err);
/* Sets the signature, in memory. */
bool bundle_sign(struct bundle *bundle, const char *key_path, struct error *err);
/* Whether agents would run it now, with the signature that it has. */
bool bundle_check_trusted(const struct bundle *bundle, const struct trust *trust,
                          struct error *err);
/* Writes the bundle into a folder that is new, is empty, or holds an earlier bundle. */
bool bundle_save(const struct bundle *bundle, const char *folder, struct error *err);
void bundle_close(struct bundle *bundle);
