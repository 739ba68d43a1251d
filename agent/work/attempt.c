#include "agent/work/attempt.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/os/store.h"
#include "agent/work/cache.h"
#include "agent/work/outbox.h"
#include "common/outputs.h"

#define MOST_THREADS 1024
#define LAST_WORDS_BYTES 200

static const struct app *app_of(const struct attempt *attempt)
{
    return &attempt->task->bundle->manifest->app;
}

static const struct program_spec *spec_of(const struct attempt *attempt)
{
    return attempt->task->bundle->manifest->program;
}

static const struct buffer *output_at(const struct attempt *attempt, int place)
{
    return &app_of(attempt)->buffers[app_of(attempt)->outputs[place]];
}

static struct path output_path(const struct attempt *attempt, int place)
{
    return outbox_output_path(attempt->folder.text, attempt->task->report.task,
                              output_at(attempt, place)->name);
}

static int64_t most_bytes(const struct attempt *attempt, int place)
{
    return unit_buffer_bytes(app_of(attempt), attempt->task->unit, app_of(attempt)->outputs[place]);
}

/* A file that all may read is shown to the program in place. The cache's folder keeps others out.
 */
static bool offer_file(struct attempt *attempt, const char *name, const struct file_ref *ref,
                       struct program_file *file, struct error *err)
{
    const struct path path = cache_path(attempt->folder.text, &ref->sha256);
    int fd = -1;
    const bool ok = hash_open_checked(path.text, name, ref, &fd, err) &&
                    (fchmod(fd, 0755) == 0 || error_errno(err, "cannot change %s", path.text));

    file_close(&fd);
    file->name = arena_string(&attempt->arena, name);
    file->path = arena_string(&attempt->arena, path.text);
    return ok;
}

static bool offer_files(struct attempt *attempt, struct error *err)
{
    const struct program_spec *spec = spec_of(attempt);
    const struct app *app = app_of(attempt);
    struct program_job *job = &attempt->job;
    bool ok = offer_file(attempt, spec->executable->name, &spec->executable->ref,
                         &attempt->files[job->file_count++], err);

    for (int i = 0; ok && i < spec->library_count; i++)
        ok = offer_file(attempt, path_join("lib", spec->libraries[i].name).text,
                        &spec->libraries[i].file->ref, &attempt->files[job->file_count++], err);
    for (int i = 0; ok && i < app->buffer_count; i++)
        ok = app->buffers[i].role != ROLE_INPUT ||
             offer_file(attempt, spec->paths[i], &attempt->task->unit->inputs[i],
                        &attempt->inputs[job->input_count++], err);
    for (int place = PLACE_FIRST_FILE; place < app->output_count; place++)
        attempt->outputs[job->output_count++] =
            (struct program_file){spec->paths[app->outputs[place]],
                                  arena_string(&attempt->arena, output_path(attempt, place).text),
                                  most_bytes(attempt, place)};
    return ok;
}

static bool fill_in_args(struct attempt *attempt, struct error *err)
{
    const struct program_spec *spec = spec_of(attempt);
    const char **args = arena_new(&attempt->arena, (size_t)spec->arg_count + 1, sizeof *args);
    struct text arg = {0};
    bool ok = true;

    for (int i = 0; ok && i < spec->arg_count; i++) {
        text_clear(&arg);
        ok = program_add_arg(&arg, spec->args[i], app_of(attempt), spec, attempt->task->unit, err);
        args[i] = arena_string(&attempt->arena, text_string(&arg));
    }
    text_free(&arg);
    attempt->job.arguments = args;
    return ok;
}

/* The scratch folder is in memory too, so the two share what the host offers. */
static bool set_limits(struct attempt *attempt, struct error *err)
{
    const struct program_spec *spec = spec_of(attempt);
    const int64_t offered_bytes = device_of_cpu().memory_bytes;
    const int64_t scratch_bytes = spec->scratch_bytes;

    attempt->job.limits = (struct program_limits){
        .memory_bytes = spec->memory_bytes ? spec->memory_bytes : offered_bytes,
        .pause_bytes = offered_bytes,
        .scratch_bytes = scratch_bytes,
        .printed_bytes = most_bytes(attempt, PLACE_STDOUT) + most_bytes(attempt, PLACE_STDERR) + 1,
        .time_ms = spec->most_ms,
        .threads = MOST_THREADS};
    return spec->memory_bytes + scratch_bytes <= offered_bytes ||
           error_set(err, ERR_INVALID,
                     "its memory and its scratch folder may take %s, but this host offers %s",
                     word_bytes(spec->memory_bytes + scratch_bytes).text,
                     word_bytes(offered_bytes).text);
}

static bool open_spools(struct attempt *attempt, struct error *err)
{
    for (int i = 0; i < LOG_STREAMS; i++) {
        const struct path path = output_path(attempt, PLACE_STDOUT + i);

        attempt->spools[i].fd = open(path.text, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        if (attempt->spools[i].fd < 0)
            return error_errno(err, "cannot write %s", path.text) || error_recode(err, ERR_STORE);
    }
    return true;
}

bool attempt_prepare(struct attempt *attempt, const struct task *task, const struct device *device,
                     struct error *err)
{
    const struct program_spec *spec = task->bundle->manifest->program;
    const char *folder = task->project->folder.text;

    attempt->task = task;
    attempt->folder = task->project->folder;
    attempt->spools[0].fd = attempt->spools[1].fd = -1;
    attempt->job =
        (struct program_job){.device_id = arena_string(&attempt->arena, device->id),
                             .files = attempt->files,
                             .inputs = attempt->inputs,
                             .outputs = attempt->outputs,
                             .has_terminal = spec->has_terminal,
                             .is_guest = !spec->is_exclusive || device->kind == DEVICE_CPU};
    return (realpath(folder, attempt->folder.text) || error_errno(err, "cannot find %s", folder)) &&
           set_limits(attempt, err) && fill_in_args(attempt, err) && offer_files(attempt, err) &&
           outbox_prepare(folder, err) && open_spools(attempt, err);
}

bool attempt_add_output(struct attempt *attempt, int stream, const void *bytes, size_t size,
                        struct error *err)
{
    struct spool *spool = &attempt->spools[stream];
    const int64_t limit_bytes = most_bytes(attempt, PLACE_STDOUT + stream);

    spool->size_bytes += (int64_t)size;
    if (spool->size_bytes > limit_bytes)
        return error_set(err, ERR_UNIT, "the program printed more than its limit of %s on %s",
                         word_bytes(limit_bytes).text, log_stream_names[stream]);
    return file_write_all(spool->fd, bytes, size) ||
           error_errno(err, "cannot keep what the program prints") || error_recode(err, ERR_STORE);
}

/* A small output travels in the report, so its file goes at once. */
static bool add_file(const struct attempt *attempt, int place, bool exists, json_t *outputs,
                     struct error *err)
{
    const struct buffer *buffer = output_at(attempt, place);
    const struct path path = output_path(attempt, place);
    unsigned char bytes[INLINE_MAX_BYTES];
    struct file_ref ref = {0};
    int fd = -1;
    const bool ok = !exists || (file_open(path.text, &fd, NULL, err) && hash_file(fd, &ref, err) &&
                                (ref.size_bytes > INLINE_MAX_BYTES ||
                                 file_read_at(fd, bytes, (size_t)ref.size_bytes, 0) ||
                                 error_errno(err, "cannot read %s", path.text)));

    file_close(&fd);
    if (!ok)
        return error_recode(err, ERR_STORE);
    const bool is_small = ref.size_bytes <= INLINE_MAX_BYTES;
    if (is_small)
        unlink(path.text);
    json_object_set_new(
        outputs, buffer->name,
        output_to_json(&(struct output){ref.size_bytes, is_small ? bytes : NULL, ref.sha256}));
    return ref.size_bytes % (int64_t)buffer->element.size_bytes == 0 ||
           error_set(err, ERR_UNIT, "%s has %s, but must hold whole elements of %zu bytes each",
                     buffer->name, word_count(ref.size_bytes, "byte").text,
                     buffer->element.size_bytes);
}

static bool check_success(const struct attempt *attempt, const struct program_result *result,
                          struct error *err)
{
    const struct spool *spool = &attempt->spools[1];
    const int64_t size = LESSER(spool->size_bytes, LAST_WORDS_BYTES);
    char words[LAST_WORDS_BYTES + 1] = "";

    if (!spec_of(attempt)->fails_unless_zero || (!result->exit_status && !result->missing_outputs))
        return true;
    if (result->exit_status)
        error_record(err, ERR_UNIT, "the program exited with status %d", result->exit_status);
    else
        error_record(err, ERR_UNIT, "the program did not write %s",
                     attempt->outputs[__builtin_ctz(result->missing_outputs)].name);
    if (size && file_read_at(spool->fd, words, (size_t)size, spool->size_bytes - size))
        error_append(err, ": %.*s", (int)size - (words[size - 1] == '\n'), words);
    return false;
}

static bool check_ending(const struct attempt *attempt, const struct program_ending *ending,
                         struct error *err)
{
    /* With no limit of its own, it was held to this host's, and a larger one may do. */
    const bool is_hosts_limit =
        ending->how == PROGRAM_OVER_MEMORY && !spec_of(attempt)->memory_bytes;

    return ending->how == PROGRAM_EXITED || ending->how == PROGRAM_SIGNALLED ||
           error_set(err,
                     ending->how == PROGRAM_LOST ? ERR_SYSTEM
                     : is_hosts_limit            ? ERR_INVALID
                                                 : ERR_UNIT,
                     "%s", ending->message);
}

bool attempt_report(struct attempt *attempt, const struct program_ending *ending,
                    struct report *report, struct error *err)
{
    const struct task *task = attempt->task;
    const struct app *app = app_of(attempt);
    const struct buffer *record = output_at(attempt, PLACE_RESULT);
    struct program_result result = {.exit_status = ending->status};

    for (int i = 0; i < attempt->job.output_count; i++)
        result.missing_outputs |= (uint32_t)(ending->output_bytes[i] < 0) << i;
    if (!check_ending(attempt, ending, err) || !check_success(attempt, &result, err))
        return false;
    json_t *outputs =
        json_pack("{so}", record->name,
                  output_to_json(&(struct output){(int64_t)record->element.size_bytes,
                                                  .bytes = (const unsigned char *)&result}));
    for (int place = PLACE_STDOUT; place < app->output_count; place++) {
        const bool exists =
            place < PLACE_FIRST_FILE || ending->output_bytes[place - PLACE_FIRST_FILE] >= 0;

        if (!add_file(attempt, place, exists, outputs, err)) {
            json_decref(outputs);
            return false;
        }
    }
    *report = (struct report){task->report.task, OUTCOME_DONE,
                              unit_digest(app, &task->bundle_id, task->unit), ending->run_ms,
                              .outputs = outputs};
    return true;
}

void attempt_end(struct attempt *attempt, bool is_reported)
{
    for (int i = 0; i < LOG_STREAMS; i++)
        file_close(&attempt->spools[i].fd);
    for (int place = PLACE_STDOUT; !is_reported && place < app_of(attempt)->output_count; place++)
        store_discard_file(output_path(attempt, place).text);
    arena_free(&attempt->arena);
}
