#include <stdlib.h>
#include <string.h>

#include "common/manifest.h"
#include "common/process.h"
#include "kernels/include/lull_variant.h"
#include "workunits/compile.h"
#include "workunits/signatures.h"

#define MAX_ARCHES 64
#define USUAL_NVCC "/usr/local/cuda/bin/nvcc"
#define KEPT_FOLDER "kept"
#define ENTRY_PREFIX "lull_entry_"

struct toolkit {
    const char *nvcc;
    int major;
    bool takes_seed;
    int arches[MAX_ARCHES], arch_count, least_arch;
};

/* What the files that nvcc kept have to say. */
struct findings {
    struct compilation *job;
    json_t *variables;
    bool has_signatures, ok;
    struct error *err;
};

static bool ask_nvcc(struct compilation *job, const struct toolkit *toolkit, const char *question,
                     struct error *err)
{
    text_clear(&job->output);
    return process_run((const char *[]){toolkit->nvcc, question, NULL}, NULL, &job->output, err);
}

static bool find_toolkit(struct compilation *job, struct toolkit *toolkit, struct error *err)
{
    const char *chosen = getenv("NVCC");

    *toolkit = (struct toolkit){chosen ? chosen : "nvcc", .least_arch = INT32_MAX};
    if (!chosen && !ask_nvcc(job, toolkit, "--version", err))
        toolkit->nvcc = USUAL_NVCC;
    if (!ask_nvcc(job, toolkit, "--version", err))
        return err->code == ERR_NOT_FOUND &&
               error_set(err, ERR_NOT_FOUND,
                         "the CUDA Toolkit's nvcc was not found (NVCC can give its path)");
    const char *release = strstr(text_string(&job->output), "release ");
    toolkit->major = release ? (int)strtol(release + strlen("release "), NULL, 10) : 0;
    if (toolkit->major < 12)
        return error_set(err, ERR_NOT_FOUND, "%s is older than CUDA Toolkit 12", toolkit->nvcc);
    if (!ask_nvcc(job, toolkit, "--help", err))
        return false;
    toolkit->takes_seed = strstr(text_string(&job->output), "--frandom-seed");
    if (!ask_nvcc(job, toolkit, "--list-gpu-code", err))
        return false;
    for (const char *at = text_string(&job->output);
         (at = strstr(at, "sm_")) && toolkit->arch_count < MAX_ARCHES;) {
        at += strlen("sm_");
        const int arch = (int)strtol(at, NULL, 10);
        if (arch >= job->least_arch) {
            toolkit->arches[toolkit->arch_count++] = arch;
            toolkit->least_arch = LESSER(toolkit->least_arch, arch);
        }
    }
    return toolkit->arch_count > 0 ||
           error_set(err, ERR_INVALID, "%s builds for no GPU as new as \"min_arch\", %d",
                     toolkit->nvcc, job->least_arch);
}

static void keep_only(struct toolkit *toolkit, int arch)
{
    for (int i = 0; i < toolkit->arch_count; i++) {
        if (toolkit->arches[i] == arch) {
            toolkit->arches[0] = toolkit->least_arch = arch;
            toolkit->arch_count = 1;
        }
    }
}

static bool run_nvcc(struct compilation *job, const struct toolkit *toolkit, struct error *err)
{
    const char *argv[MAX_ARCHES + BUILD_MAX_FLAGS + 20] = {toolkit->nvcc,
                                                           build_flags_standard(job->flags),
                                                           "--expt-relaxed-constexpr",
                                                           "--fatbin",
                                                           "--threads=0",
                                                           "-Iapp",
                                                           "--keep",
                                                           "--keep-dir",
                                                           KEPT_FOLDER,
                                                           "bundle.cu",
                                                           "-o",
                                                           FATBIN_FILE};
    struct word targets[MAX_ARCHES + 1];
    int count = 0;

    while (argv[count])
        count++;
    for (int i = 0; i < job->flags->gpu_count; i++)
        argv[count++] = job->flags->for_gpu[i];
    /* Without it, names with internal linkage differ between builds, and so does the bundle's id.
     */
    if (toolkit->takes_seed)
        argv[count++] = "--frandom-seed=1";
    for (int i = 0; i < toolkit->arch_count; i++) {
        targets[i] = word_printf("-gencode=arch=compute_%d,code=sm_%d", toolkit->arches[i],
                                 toolkit->arches[i]);
        argv[count++] = targets[i].text;
    }
    /* PTX for the oldest, which the driver can compile for GPUs that do not exist yet. */
    targets[MAX_ARCHES] = word_printf("-gencode=arch=compute_%d,code=compute_%d",
                                      toolkit->least_arch, toolkit->least_arch);
    argv[count++] = targets[MAX_ARCHES].text;
    text_clear(&job->output);
    if (process_run(argv, job->scratch, &job->output, err))
        return true;
    if (toolkit->arch_count > 1)
        error_append(err,
                     " (it built for compute capability %d.%d and up; a \"min_arch\" such as 80 "
                     "raises that)",
                     toolkit->least_arch / 10, toolkit->least_arch % 10);
    return false;
}

static void add_gpu_entry(struct text *source, int number, const char *kernel)
{
    text_printf(source, "extern \"C\" { __device__ void *" ENTRY_PREFIX "%d = (void *)&%s; }\n",
                number, kernel);
}

/* `value` is "NAME;", or for a variable "generic(NAME);". */
static void note_target(json_t *entries, const char *const *names, int count, const char *digits,
                        char *value)
{
    const long number = strtol(digits, NULL, 10);
    char *rest = NULL, *symbol = strtok_r(value, " =;()", &rest);

    if (symbol && text_equal(symbol, "generic"))
        symbol = strtok_r(NULL, " =;()", &rest);
    if (symbol && number >= 0 && number < count)
        json_object_set_new(json_object_get(entries, names[number]), "symbol", json_string(symbol));
}

/* Takes a line such as ".global .align 8 .u64 lull_entry_0 = _Z6searchPy;". */
static void read_declaration(struct findings *found, char *line)
{
    const struct app *app = found->job->app;
    char *rest = NULL, *name = strtok_r(line, " [;", &rest);

    while (name && strchr(".0123456789", name[0]))
        name = strtok_r(NULL, " [;", &rest);
    if (!name)
        return;
    if (text_starts_with(name, ENTRY_PREFIX))
        note_target(found->job->kernels, app->kernels, app->kernel_count,
                    name + strlen(ENTRY_PREFIX), rest);
    else if (text_starts_with(name, LULL_SYMBOL_PREFIX))
        note_target(found->job->symbols, app->symbols, app->symbol_count,
                    name + strlen(LULL_SYMBOL_PREFIX), rest);
    /* The compiler's own constants, and ours, never change. */
    else if (name[0] != '$' && !text_starts_with(name, "__unnamed_") &&
             !text_starts_with(name, "__cudart_") && !text_starts_with(name, "lull_signature_"))
        json_object_set_new(found->variables, name, json_null());
}

static bool check_all_global(const struct findings *found, const char *ptx)
{
    const char *name;
    json_t *entry;

    json_object_foreach(found->job->kernels, name, entry)
        if (!strstr(ptx, path_printf(".entry %s(", json_string_at(entry, "symbol")).text))
            return error_set(found->err, ERR_INVALID,
                             "the plan launches %s, which is not a __global__ function", name);
    json_object_foreach(found->job->symbols, name, entry)
        if (!json_has(found->variables, json_string_at(entry, "symbol")))
            return error_set(
                found->err, ERR_INVALID,
                "the plan names %s, which is not a __device__ or __constant__ variable", name);
    return true;
}

static bool read_ptx(struct findings *found, const char *path)
{
    struct text ptx = {0};
    char *rest = NULL;
    bool ok = file_read(path, CODE_MAX_BYTES, &ptx, found->err);
    char *lines = string_copy(text_string(&ptx));

    for (char *line = ok ? strtok_r(lines, "\n", &rest) : NULL; ok && line;
         line = strtok_r(NULL, "\n", &rest)) {
        if (line[0] != '.' || !(strstr(line, ".global ") || strstr(line, ".const ")) ||
            text_starts_with(line, ".extern"))
            continue;
        if (strstr(line, "(.managed)"))
            ok = error_set(found->err, ERR_INVALID,
                           "__managed__ variables are not supported: use __device__");
        read_declaration(found, line);
    }
    ok = ok && check_all_global(found, ptx.bytes);
    free(lines);
    text_free(&ptx);
    return ok;
}

static void read_kept_file(void *context, const char *name)
{
    struct findings *found = context;
    const struct path path = path_printf("%s/" KEPT_FOLDER "/%s", found->job->scratch, name);
    const char *ending = strrchr(name, '.');

    if (found->ok && ending && text_equal(ending, ".ptx"))
        found->ok = read_ptx(found, path.text);
    if (found->ok && ending && text_equal(ending, ".cubin") && !found->has_signatures) {
        found->has_signatures = true;
        found->ok = signatures_read(found->job->app, path.text, found->job->kernels,
                                    found->job->symbols, found->err);
    }
}

bool compile_for_gpu(struct compilation *job, int only_arch, json_t **cuda, struct error *err)
{
    const struct path kept = path_join(job->scratch, KEPT_FOLDER);
    struct toolkit toolkit;
    const char *name;
    json_t *unused;

    if (!find_toolkit(job, &toolkit, err))
        return false;
    keep_only(&toolkit, only_arch);
    if (!folder_make(kept.text, 0700, err) ||
        !compile_write_source(job, "bundle.cu", "__device__", add_gpu_entry, "", err) ||
        !run_nvcc(job, &toolkit, err))
        return false;
    struct findings found = {job, json_object(), .ok = true, .err = err};
    json_t *variables = json_array();
    folder_each(kept.text, read_kept_file, &found);
    json_object_foreach(found.variables, name, unused)
        json_array_append_new(variables, json_string(name));
    /* Machine code runs on any driver of the toolkit's major version. */
    *cuda = json_pack("{ss si si so}", "file", FATBIN_FILE, "min_arch", toolkit.least_arch,
                      "min_driver", 1000 * toolkit.major, "variables", variables);
    json_decref(found.variables);
    return found.ok;
}
