/* `lull test`: one unit, here, in the same confined runner that volunteers use. */
#include <stdlib.h>

#include "common/log.h"
#include "common/program.h"
#include "workunits/check.h"
#include "workunits/commands.h"

#define MAX_LAUNCH_LIMIT_MS 600000

/* Where it chooses the CPU, `why` says so. */
static struct runner_options choose_device(const struct arguments *arguments, struct error *why)
{
    struct runner_options options = trial_cpu_options();
    struct device gpus[HOST_MAX_DEVICES];
    int count;

    if (flag_given(arguments, "cpu"))
        error_record(why, ERR_USAGE, "--cpu was given");
    else if (runner_list_gpus(-1, gpus, &count, why))
        options.device = gpus[0];
    else
        log_line("Using the CPU: %s.", why->message);
    return options;
}

/* The collector has written the large outputs; the small ones join them. */
static bool list_files(const struct trial *trial, const struct output *outputs, json_t *files,
                       struct error *err)
{
    const struct app *app = &trial->subject->bundle.manifest->app;

    for (int i = 0; i < app->output_count; i++) {
        const struct buffer *buffer = &app->buffers[app->outputs[i]];
        const struct path path = path_printf("%s%s", trial->outcomes[0].prefix.text, buffer->name);
        const struct file_ref ref = output_file_ref(&outputs[i]);

        if (buffer->role != ROLE_OUTPUT)
            continue;
        if (outputs[i].bytes &&
            !file_write(path.text, outputs[i].bytes, (size_t)ref.size_bytes, 0644, err))
            return false;
        json_object_set_new(files, buffer->name, json_from_file_ref(&ref));
    }
    return true;
}

static void print_plainly(const json_t *row)
{
    struct text text = {0};
    const char *name;
    json_t *value;

    json_object_foreach(json_object_get(row, "result"), name, value) {
        text_clear(&text);
        json_add_text(&text, value);
        command_print("%s = %s", name,
                      json_is_string(value) ? json_string_value(value) : text.bytes);
    }
    json_object_foreach(json_object_get(row, "files"), name, value)
        command_print("%s: %s, SHA-256 %s", name, word_bytes(json_integer_at(value, "size")).text,
                      json_string_at(value, "sha256"));
    text_free(&text);
}

static bool print_outcome(const struct trial *trial, bool as_json, struct error *err)
{
    const struct app *app = &trial->subject->bundle.manifest->app;
    const struct text *packed = &trial->outcomes[0].packed;
    struct output outputs[APP_MAX_OUTPUTS];

    if (!outputs_unpack(app, packed->bytes, packed->size, outputs, err))
        return false;
    json_t *row = unit_to_json(app, &trial->subject->unit), *files = json_object();
    json_object_update_new(row, json_pack("{so so so sI}", "result",
                                          outputs_result_json(app, outputs), "files", files,
                                          "device", device_to_json(&trial->options.device),
                                          "run_ms", (json_int_t)trial->run_ms));
    const bool ok = list_files(trial, outputs, files, err);
    if (ok)
        log_line("Ran on %s in %s.", trial->options.device.model,
                 word_duration(trial->run_ms).text);
    if (ok)
        (as_json ? json_print : print_plainly)(row);
    json_decref(row);
    return ok;
}

static bool run_once(const struct trial_subject *subject, const struct runner_options *options,
                     const struct arguments *arguments, struct error *err)
{
    struct trial trial = {subject, *options, flag_value(arguments, "out"), options->device.model,
                          .echoes_output = true};

    if (subject->bundle.manifest->program &&
        subject->bundle.manifest->program->device == PROGRAM_ON_CPU)
        trial.options = trial_cpu_options();
    const bool ok =
        trial_run(&trial, err) && print_outcome(&trial, flag_given(arguments, "json"), err);

    trial_free(&trial);
    return ok;
}

static bool check_flags(const struct arguments *arguments, struct error *err)
{
    if (flag_given(arguments, "check") && flag_given(arguments, "out"))
        return error_set(err, ERR_USAGE, "--check keeps no outputs, so it takes no --out");
    return flag_given(arguments, "check") || !flag_given(arguments, "max-launch-ms") ||
           error_set(err, ERR_USAGE, "--max-launch-ms goes with --check");
}

static bool open_subject(const struct arguments *arguments, const struct device *device,
                         struct trial_subject *subject, struct error *err)
{
    const struct build_options build = {
        device->kind == DEVICE_CUDA, device->kind == DEVICE_CPU || flag_given(arguments, "check"),
        device->arch};

    return bundle_open(arguments->operands[0], &build, &subject->bundle, err) &&
           (subject->bundle.manifest->kind == BUNDLE_KERNELS || !flag_given(arguments, "check") ||
            error_set(err, ERR_INVALID,
                      "--check is for apps with a plan, and this is a program")) &&
           grid_read(&subject->bundle.manifest->app, arguments, &subject->grid, err) &&
           grid_unit(&subject->grid, 0, &subject->unit, err);
}

/* A bundle with no code for the GPU can still have most of its checks. */
static bool check_where_it_runs(const struct trial_subject *subject, struct check_options options,
                                struct error *err)
{
    const struct runner_options cpu = trial_cpu_options();
    struct error why;

    if (!manifest_runs_on(subject->bundle.manifest, &options.runner.device, &why) &&
        manifest_has_code_for(subject->bundle.manifest, &cpu.device)) {
        options.runner = cpu;
        options.why_no_gpu = why.message;
    }
    return check_unit(subject, &options, err);
}

static bool run(const struct arguments *arguments, struct error *err)
{
    struct error why_no_gpu = {0};
    struct check_options options = {.why_no_gpu = why_no_gpu.message,
                                    .as_json = flag_given(arguments, "json")};

    if (!check_flags(arguments, err) ||
        !flag_number(arguments, "max-launch-ms", 1, MAX_LAUNCH_LIMIT_MS, &options.max_launch_ms,
                     err))
        return false;
    options.runner = choose_device(arguments, &why_no_gpu);
    struct trial_subject *subject = memory_new(1, sizeof *subject);
    const bool ok =
        open_subject(arguments, &options.runner.device, subject, err) &&
        (flag_given(arguments, "check") ? check_where_it_runs(subject, options, err)
                                        : run_once(subject, &options.runner, arguments, err));
    grid_free(&subject->grid);
    bundle_close(&subject->bundle);
    free(subject);
    return ok;
}

static const struct flag flags[] = {
    SET_FLAG,
    {"cpu", NULL, "use the CPU even if there is a GPU", false},
    {"out", "DIR", "keep the output files here", false},
    {"check", NULL, "run it in many ways, to find what would fail on volunteers' machines", false},
    {"max-launch-ms", "MS", "for --check: a launch that takes this long is a finding", false},
    JSON_FLAG,
    {0},
};

const struct command test_command = {
    "test", "APP_OR_BUNDLE_DIR", 1, 1, "Run one unit here, with no server", flags, run};
