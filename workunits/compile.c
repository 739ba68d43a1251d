#include "workunits/compile.h"

#include <stdlib.h>
#include <string.h>

#include "common/device.h"
#include "common/process.h"
#include "workunits/field_checks.h"
#include "workunits/signatures.h"

EMBED_FILE(signature_header, "kernels/include/lull_signature.h");
EMBED_FILE(variant_header, "kernels/include/lull_variant.h");
EMBED_FILE(block_header, "kernels/include/lull_block.h");
EMBED_FILE(runtime_header, "kernels/include/cuda_runtime.h");

static bool write_scratch(const struct compilation *job, const char *name, const char *content,
                          struct error *err)
{
    return file_write(path_join(job->scratch, name).text, content, strlen(content), 0644, err);
}

bool compile_write_source(const struct compilation *job, const char *name, const char *qualifier,
                          entry_writer *add_entry, const char *ending, struct error *err)
{
    struct text source = {0};

    text_add_string(&source, "#include <cuda_runtime.h>\n#include \"lull_signature.h\"\n");
    for (size_t i = 0; i < json_array_size(job->sources); i++)
        text_printf(&source, "#include \"app/%s\"\n",
                    json_string_value(json_array_get(job->sources, i)));
    for (int i = 0; i < job->app->kernel_count; i++) {
        const char *kernel = job->app->kernels[i];

        /* So that a compiler that knows no such kernel blames the right file. */
        text_printf(&source, "#line 1 \"a kernel named in app.json\"\n");
        text_printf(&source,
                    "extern \"C\" { %s auto lull_signature_%d = "
                    "lull::signature<decltype(&%s)>::of_kernel(%d); }\n",
                    qualifier, i, kernel, i);
        add_entry(&source, i, kernel);
    }
    field_checks_add(&source, job->app);
    text_add_string(&source, ending);
    const bool ok = write_scratch(job, "lull_signature.h", signature_header, err) &&
                    write_scratch(job, name, source.bytes, err);
    text_free(&source);
    return ok;
}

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
        write_scratch(job, "cpu/cuda_runtime.h", runtime_header, err) &&
        write_scratch(job, "cpu/lull_block.h", block_header, err) &&
        write_scratch(job, "cpu/lull_variant.h", variant_header, err) &&
        compile_write_source(job, "variant.cc", "[[gnu::used]]", add_cpu_entry, ending.bytes, err);
    text_free(&ending);
    return ok;
}

bool compile_for_cpu(struct compilation *job, json_t **cpu, struct error *err)
{
    const char *chosen = getenv("CXX");
    const char *const argv[] = {
        chosen && chosen[0] ? chosen : "c++", "-std=c++17", "-O2", "-Icpu", "-Iapp", "variant.cc",
        "-o", CPU_VARIANT_FILE,
        /* Arithmetic and aliasing as kernels expect them, and the same on every CPU. */
        "-ffp-contract=off", "-fwrapv", "-fno-strict-aliasing", "-fno-math-errno",
        /* lull_block.h moves stacks, which shadow stacks and fortified calls would not allow. */
        "-fcf-protection=none", "-U_FORTIFY_SOURCE",
        /* A confined runner can load no further library. */
        "-shared", "-fPIC", "-fvisibility=hidden", "-static-libstdc++", "-static-libgcc",
        "-Wl,-z,defs", "-Wl,--exclude-libs,ALL", "-s", NULL};

    text_clear(&job->output);
    if (!write_cpu_sources(job, err) || !process_run(argv, job->scratch, &job->output, err) ||
        !signatures_read(job->app, path_join(job->scratch, CPU_VARIANT_FILE).text, job->kernels,
                         err))
        return false;
    *cpu = json_pack("{ss ss}", "file", CPU_VARIANT_FILE, "machine", device_of_cpu().machine);
    return true;
}
