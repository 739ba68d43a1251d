#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/manifest.h"
#include "common/process.h"
#include "workunits/compile.h"
#include "workunits/signatures.h"

#define PREPROCESSED_FILE "variant.ii"

EMBED_FILE(variant_header, "kernels/include/lull_variant.h");
EMBED_FILE(block_header, "kernels/include/lull_block.h");
EMBED_FILE(runtime_header, "kernels/include/cuda_runtime.h");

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
    /* These are in a folder of their own, since nvcc must not find our cuda_runtime.h. */
    const bool ok =
        folder_make(path_join(job->scratch, "cpu").text, 0700, err) &&
        compile_write_file(job, "cpu/cuda_runtime.h", runtime_header, err) &&
        compile_write_file(job, "cpu/lull_block.h", block_header, err) &&
        compile_write_file(job, "cpu/lull_variant.h", variant_header, err) &&
        compile_write_source(job, "variant.cc", "[[gnu::used]]", add_cpu_entry, ending.bytes, err);
    text_free(&ending);
    return ok;
}

static bool has_word(const char *line, const char *word)
{
    const char *found = strstr(line, word);

    return found && (found == line || !isalnum((unsigned char)found[-1])) &&
           found[strlen(word)] != '_' && !isalnum((unsigned char)found[strlen(word)]);
}

/* Volatile shared memory is how code counts on a warp's threads running in step. On the CPU they
 * take turns, so that code would compile and give wrong results. */
static bool check_no_lockstep(const struct compilation *job, struct error *err)
{
    bool in_app = false, has_volatile = false, has_shared = false;
    struct text preprocessed = {0};
    char *rest = NULL;
    const bool ok = file_read(path_join(job->scratch, PREPROCESSED_FILE).text, CODE_MAX_BYTES,
                              &preprocessed, err);

    for (char *line = ok ? strtok_r(preprocessed.bytes, "\n", &rest) : NULL; line;
         line = strtok_r(NULL, "\n", &rest)) {
        if (text_starts_with(line, "# "))
            in_app = strstr(line, "\"app/");
        has_volatile |= in_app && has_word(line, "volatile");
        has_shared |= in_app && has_word(line, "thread_local");
    }
    text_free(&preprocessed);
    return ok && (!has_volatile || !has_shared ||
                  error_set(err, ERR_INVALID,
                            "it uses both volatile and __shared__, so it may count on a warp's "
                            "threads running in step, which on a CPU they do not"));
}

static bool run_compiler(struct compilation *job, const char *stage, const char *output,
                         struct error *err)
{
    const char *chosen = getenv("CXX");
    const char *const argv[] = {
        chosen && chosen[0] ? chosen : "c++", stage, "-std=c++17", "-O2", "-Icpu", "-Iapp",
        "variant.cc", "-o", output,
        /* Arithmetic and aliasing as kernels expect them, and the same on every CPU. */
        "-ffp-contract=off", "-fwrapv", "-fsigned-char", "-fno-strict-aliasing", "-fno-math-errno",
        /* Where a GPU saturates and a CPU wraps, stopping is better than a different answer. */
        "-fsanitize=float-cast-overflow,shift-exponent", "-fsanitize-undefined-trap-on-error",
        /* lull_block.h moves stacks, which shadow stacks and fortified calls would not allow. */
        "-fcf-protection=none", "-U_FORTIFY_SOURCE",
        /* A confined runner can load no further library. */
        "-fPIC", "-fvisibility=hidden", "-static-libstdc++", "-static-libgcc", "-Wl,-z,defs",
        "-Wl,--exclude-libs,ALL", "-s", NULL};

    text_clear(&job->output);
    return process_run(argv, job->scratch, &job->output, err);
}

bool compile_for_cpu(struct compilation *job, json_t **cpu, struct error *err)
{
    if (!write_cpu_sources(job, err) || !run_compiler(job, "-E", PREPROCESSED_FILE, err) ||
        !check_no_lockstep(job, err) || !run_compiler(job, "-shared", CPU_VARIANT_FILE, err) ||
        !signatures_read(job->app, path_join(job->scratch, CPU_VARIANT_FILE).text, job->kernels,
                         err))
        return false;
    *cpu = json_pack("{ss ss}", "file", CPU_VARIANT_FILE, "machine", device_of_cpu().machine);
    return true;
}
