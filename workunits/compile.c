#include "workunits/compile.h"

#include <string.h>

#include "common/file.h"
#include "kernels/include/lull_variant.h"
#include "workunits/field_checks.h"
#include "workunits/layouts.h"

EMBED_FILE(signature_header, "kernels/include/lull_signature.h");

bool compile_write_file(const struct compilation *job, const char *name, const char *content,
                        struct error *err)
{
    return file_write(path_join(job->scratch, name).text, content, strlen(content), 0644, err);
}

bool compile_write_source(const struct compilation *job, const char *name, const char *qualifier,
                          entry_writer *add_entry, const char *ending, struct error *err)
{
    struct text source = {0};

    text_add_string(&source, "#include <cuda_runtime.h>\n#include \"lull_signature.h\"\n");
    text_add_string(&source, text_string(&job->flags->macros));
    for (size_t i = 0; i < json_array_size(job->sources); i++)
        text_printf(&source, "#include \"app/%s\"\n",
                    json_string_value(json_array_get(job->sources, i)));
    for (int i = 0; i < job->app->kernel_count; i++) {
        const char *kernel = job->app->kernels[i];

        /* So that a compiler that knows no such kernel blames the right file. */
        text_printf(&source, "#line 1 \"" KERNEL_NAME_PLACE "\"\n");
        text_printf(&source,
                    "extern \"C\" { %s auto lull_signature_%d = "
                    "lull::signature<decltype(&%s)>::of_kernel(%d); }\n",
                    qualifier, i, kernel, i);
        add_entry(&source, i, kernel);
    }
    for (int i = 0; i < job->app->symbol_count; i++)
        text_printf(&source,
                    "#line 1 \"a symbol named in app.json\"\n"
                    "extern \"C\" { %s void *" LULL_SYMBOL_PREFIX "%d = (void *)&%s; }\n",
                    qualifier, i, job->app->symbols[i]);
    field_checks_add(&source, job->app);
    layouts_add(&source, job->app, qualifier);
    text_add_string(&source, ending);
    const bool ok = compile_write_file(job, "lull_signature.h", signature_header, err) &&
                    compile_write_file(job, name, source.bytes, err);
    text_free(&source);
    return ok;
}
