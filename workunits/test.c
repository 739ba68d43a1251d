/* `lull test`: one unit, here, in the same confined runner that volunteers use. */
#include <stdlib.h>

#include "common/collector.h"
#include "common/log.h"
#include "common/runner_client.h"
#include "workunits/bundle.h"
#include "workunits/commands.h"
#include "workunits/grid.h"
#include "workunits/progress.h"

struct trial {
    struct runner_options options;
    struct bundle bundle;
    struct grid grid;
    struct unit unit;
    struct runner runner;
    struct collector collector;
    struct path out, scratch;
    int64_t run_ms;
};

static struct path locate_in_bundle(const void *bundle, const char *name,
                                    const struct file_ref *ref)
{
    (void)ref;
    return path_join(((const struct bundle *)bundle)->folder.text, name);
}

static struct path locate_input(const void *context, const char *name, const struct file_ref *ref)
{
    const struct grid *grid = context;
    int i = 0;

    (void)name;
    while (!hash_equal(&grid->files[i].ref.sha256, &ref->sha256))
        i++;
    return path_printf("%s", grid->files[i].path);
}

static void choose_device(const struct arguments *arguments, struct runner_options *options)
{
    struct device gpus[HOST_MAX_DEVICES];
    struct error why;
    int count;

    /* This is the user's own code, on their own machine. */
    *options = (struct runner_options){device_of_cpu(), device_cpu_threads(),
                                       .accepts_weak_confinement = true};
    if (flag_given(arguments, "cpu"))
        return;
    if (runner_list_gpus(-1, gpus, &count, &why))
        options->device = gpus[0];
    else
        log_line("Using the CPU: %s.", why.message);
}

static bool take_event(struct trial *trial, const struct runner_event *event, struct error *err)
{
    const struct runner_job job = {1, &trial->bundle.manifest->app, .unit = &trial->unit};

    if (event->kind == RUNNER_LOADED)
        return runner_queue(&trial->runner, &job,
                            &(struct file_locator){locate_input, &trial->grid}, err);
    if (event->kind == RUNNER_DATA)
        return collector_add(&trial->collector, event->bytes, event->size, err);
    if (event->kind == RUNNER_LEFT)
        return error_set(err, ERR_SYSTEM, "the runner was told to stop");
    return event->kind != RUNNER_FAILED;
}

static bool await_unit(struct trial *trial, struct error *err)
{
    struct runner_event event = {0};
    struct progress bar = {0};
    bool ok = true;

    while (ok && event.kind != RUNNER_DONE) {
        ok = runner_next(&trial->runner, -1, INT64_MAX, &event, err) &&
             take_event(trial, &event, err);
        if (ok && event.kind == RUNNER_PULSE && event.pulse_count)
            progress_show(&bar, event.pulses[0].fraction, trial->options.device.model);
    }
    progress_clear(&bar);
    trial->run_ms = event.run_ms;
    return ok && collector_finish(&trial->collector, err);
}

static bool run_unit(struct trial *trial, const char *out, struct error *err)
{
    const struct manifest *manifest = trial->bundle.manifest;

    if (trial->unit.memory_bytes > trial->options.device.memory_bytes)
        return error_set(err, ERR_TOO_LARGE, "the unit needs %s, but may use %s on %s",
                         word_bytes(trial->unit.memory_bytes).text,
                         word_bytes(trial->options.device.memory_bytes).text,
                         trial->options.device.model);
    if (out ? !folder_make(out, 0777, err) : !folder_make_temporary(&trial->scratch, err))
        return false;
    trial->out = path_join(out ? out : trial->scratch.text, "");
    collector_start(&trial->collector, &manifest->app, &trial->unit, trial->out.text);
    trial->runner.echoes_output = true;
    return (manifest_runs_on(manifest, &trial->options.device, err) &&
            runner_start(&trial->runner, &trial->options, err) &&
            runner_await_greeting(&trial->runner, PACKET_CONFINED, -1, err) &&
            runner_load(&trial->runner, manifest, trial->options.device.kind,
                        &(struct file_locator){locate_in_bundle, &trial->bundle}, err) &&
            await_unit(trial, err)) ||
           (err->code == ERR_UNIT && error_prefix(err, "the unit failed"));
}

/* The collector has written the large outputs; the small ones join them. */
static bool list_files(const struct trial *trial, const struct output *outputs, json_t *files,
                       struct error *err)
{
    const struct app *app = &trial->bundle.manifest->app;

    for (int i = 0; i < app->output_count; i++) {
        const struct buffer *buffer = &app->buffers[app->outputs[i]];
        const struct file_ref ref = output_file_ref(&outputs[i]);

        if (buffer->role != ROLE_OUTPUT)
            continue;
        if (outputs[i].bytes && !file_write(path_join(trial->out.text, buffer->name).text,
                                            outputs[i].bytes, (size_t)ref.size_bytes, 0644, err))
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
    const struct app *app = &trial->bundle.manifest->app;
    const struct text *packed = &trial->collector.packed;
    struct output outputs[APP_MAX_OUTPUTS];

    if (!outputs_unpack(app, packed->bytes, packed->size, outputs, err))
        return false;
    json_t *row = unit_to_json(app, &trial->unit), *files = json_object();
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

static bool run(const struct arguments *arguments, struct error *err)
{
    struct trial *trial = memory_new(1, sizeof *trial);
    const struct device *device = &trial->options.device;

    choose_device(arguments, &trial->options);
    const struct build_options build = {device->kind == DEVICE_CUDA, device->kind == DEVICE_CPU,
                                        device->arch};
    const bool ok = bundle_open(arguments->operands[0], &build, &trial->bundle, err) &&
                    grid_read(&trial->bundle.manifest->app, arguments, &trial->grid, err) &&
                    grid_unit(&trial->grid, 0, &trial->unit, err) &&
                    run_unit(trial, flag_value(arguments, "out"), err) &&
                    print_outcome(trial, flag_given(arguments, "json"), err);
    runner_stop(&trial->runner);
    collector_free(&trial->collector);
    if (trial->scratch.text[0])
        folder_remove(trial->scratch.text);
    grid_free(&trial->grid);
    bundle_close(&trial->bundle);
    free(trial);
    return ok;
}

static const struct flag flags[] = {
    SET_FLAG,
    {"cpu", NULL, "use the CPU even if there is a GPU", false},
    {"out", "DIR", "keep the output files here", false},
    JSON_FLAG,
    {0},
};

const struct command test_command = {
    "test", "APP_OR_BUNDLE_DIR", 1, 1, "Run one unit here, with no server", flags, run};
