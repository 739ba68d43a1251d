#include "common/log.h"
#include "workunits/bundle.h"
#include "workunits/commands.h"

static void describe(const struct bundle *bundle, const char *folder)
{
    struct text devices = {0};

    manifest_describe_devices(bundle->manifest, &devices);
    command_print("%s", hash_format(&bundle->manifest->id).text);
    log_line("Built %s in %s, %s.", bundle->manifest->app.name, folder,
             bundle->signature.size ? "signed" : "not signed");
    log_line("It runs on %s.", text_string(&devices));
    log_line("Next: lull publish %s%s", folder, bundle->signature.size ? "" : " --key root.key");
    text_free(&devices);
}

static bool run(const struct arguments *arguments, struct error *err)
{
    const struct build_options options = {!flag_given(arguments, "no-gpu"),
                                          !flag_given(arguments, "no-cpu"), 0};
    const char *key = flag_value(arguments, "key"), *out;
    struct bundle bundle = {0};
    const bool ok = flag_required(arguments, "out", &out, err) &&
                    bundle_build(arguments->operands[0], &options, &bundle, err) &&
                    (!key || bundle_sign(&bundle, key, err)) && bundle_save(&bundle, out, err);

    if (ok)
        describe(&bundle, out);
    bundle_close(&bundle);
    return ok;
}

static const struct flag flags[] = {
    {"out", "DIR", "where the bundle goes", false}, KEY_FLAG, NO_GPU_FLAG, NO_CPU_FLAG, {0},
};

const struct command build_command = {
    "build", "APP_DIR", 1, 1, "Build a bundle from an app, and print its id", flags, run};
