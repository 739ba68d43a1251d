#include <stdlib.h>
#include <string.h>

#include "common/manifest.h"
#include "common/process.h"
#include "workunits/compile.h"
#include "workunits/cpu_source.h"
#include "workunits/signatures.h"

#define PREPROCESSED_FILE "variant.ii"
#define KERNELS_ONLY_FILE "kernels-only.ld"
#define EXPORTED "[[gnu::used, gnu::visibility(\"default\")]]"

EMBED_FILE(cooperative_groups_header, "kernels/include/cooperative_groups.h");
EMBED_FILE(complex_header, "kernels/include/cuComplex.h");
EMBED_FILE(math_constants_header, "kernels/include/math_constants.h");
EMBED_FILE(cuda_runtime_header, "kernels/include/cuda_runtime.h");
EMBED_FILE(lull_atomics_header, "kernels/include/lull_atomics.h");
EMBED_FILE(lull_block_header, "kernels/include/lull_block.h");
EMBED_FILE(lull_host_header, "kernels/include/lull_host.h");
EMBED_FILE(lull_integers_header, "kernels/include/lull_integers.h");
EMBED_FILE(lull_maths_header, "kernels/include/lull_maths.h");
EMBED_FILE(lull_variant_header, "kernels/include/lull_variant.h");
EMBED_FILE(lull_vectors_header, "kernels/include/lull_vectors.h");
EMBED_FILE(lull_warp_header, "kernels/include/lull_warp.h");

/* These go in a folder of their own, since nvcc must not find our cuda_runtime.h. */
static const struct header {
    const char *name, *content;
} headers[] = {
    {"cooperative_groups.h", cooperative_groups_header},
    {"cuComplex.h", complex_header},
    {"math_constants.h", math_constants_header},
    {"cuda_runtime.h", cuda_runtime_header},
    {"lull_atomics.h", lull_atomics_header},
    {"lull_block.h", lull_block_header},
    {"lull_host.h", lull_host_header},
    {"lull_integers.h", lull_integers_header},
    {"lull_maths.h", lull_maths_header},
    {"lull_variant.h", lull_variant_header},
    {"lull_vectors.h", lull_vectors_header},
    {"lull_warp.h", lull_warp_header},
    /* The toolkit's names for parts of cuda_runtime.h, which is always included. */
    {"cuda.h", ""},
    {"cuda_profiler_api.h", ""},
    {"cuda_runtime_api.h", ""},
    {"device_functions.h", ""},
    {"device_launch_parameters.h", ""},
    {"driver_types.h", ""},
    {"math_functions.h", ""},
    {"vector_functions.h", ""},
    {"vector_types.h", ""},
};

/* Only the host's variables can have constructors. Without these, nothing reaches host code. */
static const char kernels_only[] =
    "SECTIONS { /DISCARD/ : { *(.init_array .init_array.*) } } INSERT BEFORE .init_array;\n";

static void add_cpu_entry(struct text *source, int number, const char *kernel)
{
    text_printf(source, "constexpr lull_block_function *lull_entry_%d = lull::run_block<(&%s)>;\n",
                number, kernel);
}

static bool write_cpu_sources(const struct compilation *job, struct error *err)
{
    struct text ending = {0};

    text_add_string(&ending, "static lull_block_function *const lull_entries[] = {");
    for (int i = 0; i < job->app->kernel_count; i++)
        text_printf(&ending, "lull_entry_%d, ", i);
    text_printf(
        &ending,
        "nullptr};\nextern \"C\" [[gnu::visibility(\"default\")]] const struct lull_variant "
        "lull_variant = {LULL_VARIANT_ABI, %d, lull_entries};\n",
        job->app->kernel_count);
    bool ok = folder_make(path_join(job->scratch, "cpu").text, 0700, err) &&
              compile_write_file(job, KERNELS_ONLY_FILE, kernels_only, err) &&
              compile_write_source(job, "variant.cc", EXPORTED, add_cpu_entry, ending.bytes, err);
    for (size_t i = 0; ok && i < COUNT_OF(headers); i++)
        ok = compile_write_file(job, path_join("cpu", headers[i].name).text, headers[i].content,
                                err);
    text_free(&ending);
    return ok;
}

/* `stage` has up to four arguments, and then NULL. */
static bool run_compiler(struct compilation *job, const char *const stage[5], struct error *err)
{
    const char *chosen = getenv("CXX");
    const char *const own[] = {
        chosen && chosen[0] ? chosen : "c++", build_flags_standard(job->flags), "-O2", "-isystem",
        "cpu", "-Iapp",
        /* Arithmetic and aliasing as kernels expect them, and the same on every CPU. */
        "-ffp-contract=off", "-fwrapv", "-fsigned-char", "-fno-strict-aliasing", "-fno-math-errno",
        /* Where a GPU saturates and a CPU wraps, stopping is better than a different answer. */
        "-fsanitize=float-cast-overflow,shift-exponent", "-fsanitize-undefined-trap-on-error",
        /* lull_block.h moves stacks, which shadow stacks and fortified calls would not allow. */
        "-fcf-protection=none", "-U_FORTIFY_SOURCE",
        /* Whatever no kernel reaches is left out, such as main and the host's arrays. */
        "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections",
        /* A confined runner can load no further library. */
        "-fPIC", "-fvisibility=hidden", "-static-libstdc++", "-static-libgcc", "-Wl,-z,defs",
        "-Wl,--exclude-libs,ALL", "-s", "-o", stage[0], stage[1], stage[2], stage[3], NULL};
    const char *argv[COUNT_OF(own) + BUILD_MAX_FLAGS];
    size_t count = 0;

    for (; own[count]; count++)
        argv[count] = own[count];
    memcpy(argv + count, job->flags->for_cpu, sizeof job->flags->for_cpu);
    text_clear(&job->output);
    return process_run(argv, job->scratch, &job->output, err);
}

static bool translate(struct compilation *job, struct source_traits *traits, struct error *err)
{
    struct text preprocessed = {0}, translated = {0};
    const bool ok =
        run_compiler(job, (const char *[5]){PREPROCESSED_FILE, "-E", "variant.cc"}, err) &&
        file_read(path_join(job->scratch, PREPROCESSED_FILE).text, CODE_MAX_BYTES, &preprocessed,
                  err) &&
        cpu_source_translate(text_string(&preprocessed), &translated, traits, err) &&
        compile_write_file(job, PREPROCESSED_FILE, text_string(&translated), err);

    text_free(&preprocessed);
    text_free(&translated);
    return ok;
}

/* Where the tools' own words would not tell the author what is in the way, ours replace them. */
static bool explain(struct compilation *job, const struct source_traits *traits, struct error *err)
{
    const char *output = text_string(&job->output), *reason = NULL;

    if (strstr(output, "lull_launch_from_a_kernel'"))
        reason = "a kernel launches another kernel, which the CPU variant cannot do";
    if (traits->has_assembly && (strstr(output, "Assembler messages") ||
                                 strstr(output, "constraint") || strstr(output, "<inline asm>")))
        reason = "it has inline PTX; put plain code beside that, under #ifdef LULL_CPU";
    if (!reason)
        return false;
    text_clear(&job->output);
    return error_set(err, ERR_INVALID, "%s", reason);
}

static bool link_variant(struct compilation *job, const struct source_traits *traits,
                         struct error *err)
{
    const char *const stage[5] = {CPU_VARIANT_FILE, "-shared", PREPROCESSED_FILE,
                                  traits->has_host_code ? "-Wl,-T," KERNELS_ONLY_FILE : NULL};

    return run_compiler(job, stage, err) || explain(job, traits, err);
}

bool compile_for_cpu(struct compilation *job, json_t **cpu, struct error *err)
{
    struct source_traits traits;

    if (!write_cpu_sources(job, err) || !translate(job, &traits, err) ||
        !link_variant(job, &traits, err) ||
        !signatures_read(job->app, path_join(job->scratch, CPU_VARIANT_FILE).text, job->kernels,
                         job->symbols, err))
        return false;
    *cpu = json_pack("{ss ss}", "file", CPU_VARIANT_FILE, "machine", device_of_cpu().machine);
    return true;
}
