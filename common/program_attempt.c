#include "common/program_attempt.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/outputs.h"

#define MOST_THREADS 1024
#define LEAST_MEMORY_BYTES (32 * MIB)
#define LAST_WORDS_BYTES 200

static const struct app *app_of(const struct program_attempt *attempt)
{
    return &attempt->manifest->app;
}

static const struct program_spec *spec_of(const struct program_attempt *attempt)
{
    return attempt->manifest->program;
}

static const struct buffer *output_at(const struct program_attempt *attempt, int place)
{
    return &app_of(attempt)->buffers[app_of(attempt)->outputs[place]];
}

static struct path output_path(const struct program_attempt *attempt, int place)
{
    return path_printf("%s%s", attempt->prefix.text, output_at(attempt, place)->name);
}

static int64_t most_bytes(const struct program_attempt *attempt, int place)
{
    return unit_buffer_bytes(app_of(attempt), attempt->unit, app_of(attempt)->outputs[place]);
}

/* `place` is where the program finds it. */
static bool offer_file(struct program_attempt *attempt, const struct file_locator *locator,
                       struct bundle_file known, const char *place, struct program_file *file,
                       struct error *err)
{
    const struct path path = locator->locate(locator->context, known.name, &known.ref);
    struct path whole = {""};
    int fd = -1;
    const bool ok =
        hash_open_checked(path.text, known.name, &known.ref, &fd, err) &&
        ((realpath(path.text, whole.text) && (!attempt->owns_files || fchmod(fd, 0755) == 0)) ||
         error_errno(err, "cannot offer %s", path.text));

    file_close(&fd);
    file->name = arena_string(&attempt->arena, place);
    file->path = arena_string(&attempt->arena, whole.text);
    return ok;
}

static bool offer_files(struct program_attempt *attempt, struct error *err)
{
    const struct program_spec *spec = spec_of(attempt);
    const struct app *app = app_of(attempt);
    struct program_job *job = &attempt->job;
    bool ok = offer_file(attempt, &attempt->bundle_files, *spec->executable, spec->executable->name,
                         &attempt->files[job->file_count++], err);

    for (int i = 0; ok && i < spec->library_count; i++)
        ok = offer_file(attempt, &attempt->bundle_files, *spec->libraries[i].file,
                        path_join("lib", spec->libraries[i].name).text,
                        &attempt->files[job->file_count++], err);
    for (int i = 0; ok && i < app->buffer_count; i++)
        ok = app->buffers[i].role != ROLE_INPUT ||
             offer_file(attempt, &attempt->input_files,
                        (struct bundle_file){app->buffers[i].name, attempt->unit->inputs[i]},
                        spec->paths[i], &attempt->inputs[job->input_count++], err);
    for (int place = PLACE_FIRST_FILE; place < app->output_count; place++)
        attempt->outputs[job->output_count++] =
            (struct program_file){spec->paths[app->outputs[place]],
                                  arena_string(&attempt->arena, output_path(attempt, place).text),
                                  most_bytes(attempt, place)};
    return ok;
}

static bool fill_in_args(struct program_attempt *attempt, struct error *err)
{
    const struct program_spec *spec = spec_of(attempt);
    const char **args = arena_new(&attempt->arena, (size_t)spec->arg_count + 1, sizeof *args);
    struct text arg = {0};
    bool ok = true;

    for (int i = 0; ok && i < spec->arg_count; i++) {
        text_clear(&arg);
        ok = program_add_arg(&arg, spec->args[i], app_of(attempt), spec, attempt->unit, err);
        args[i] = arena_string(&attempt->arena, text_string(&arg));
    }
    text_free(&arg);
    attempt->job.arguments = args;
    return ok;
}

/* The scratch folder is in memory too, so the two share what the host offers. */
static bool set_limits(struct program_attempt *attempt, struct error *err)
{
    const struct program_spec *spec = spec_of(attempt);
    const int64_t offered_bytes = device_of_cpu().memory_bytes;
    const int64_t scratch_bytes = spec->scratch_bytes;
    const int64_t memory_bytes = spec->memory_bytes
                                     ? spec->memory_bytes
                                     : GREATER(offered_bytes - scratch_bytes, LEAST_MEMORY_BYTES);

    attempt->job.limits = (struct program_limits){
        .memory_bytes = memory_bytes,
        .pause_bytes = offered_bytes,
        .scratch_bytes = scratch_bytes,
        .printed_bytes = most_bytes(attempt, PLACE_STDOUT) + most_bytes(attempt, PLACE_STDERR) + 1,
        .time_ms = spec->most_ms,
        .threads = MOST_THREADS};
    return memory_bytes + scratch_bytes <= offered_bytes ||
           error_set(err, ERR_INVALID,
                     "its memory and its scratch folder may take %s, but this host offers %s",
                     word_bytes(memory_bytes + scratch_bytes).text, word_bytes(offered_bytes).text);
}

static bool open_spools(struct program_attempt *attempt, struct error *err)
{
    for (int i = 0; i < LOG_STREAMS; i++) {
        const struct path path = output_path(attempt, PLACE_STDOUT + i);

        attempt->spools[i].fd = open(path.text, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        if (attempt->spools[i].fd < 0)
            return error_errno(err, "cannot write %s", path.text) || error_recode(err, ERR_STORE);
    }
    return true;
}

bool attempt_prepare(struct program_attempt *attempt, const struct device *device,
                     struct error *err)
{
    const struct program_spec *spec = spec_of(attempt);

    attempt->spools[0].fd = attempt->spools[1].fd = -1;
    attempt->job =
        (struct program_job){.device_id = arena_string(&attempt->arena, device->id),
                             .files = attempt->files,
                             .inputs = attempt->inputs,
                             .outputs = attempt->outputs,
                             .has_terminal = spec->has_terminal,
                             .is_guest = !spec->is_exclusive || device->kind == DEVICE_CPU};
    /* The runner has another current folder. */
    return path_make_absolute(&attempt->prefix, err) && set_limits(attempt, err) &&
           fill_in_args(attempt, err) && offer_files(attempt, err) && open_spools(attempt, err);
}

bool attempt_take_event(struct program_attempt *attempt, const struct program_event *event,
                        struct error *err)
{
    if (event->kind != PROGRAM_STDOUT && event->kind != PROGRAM_STDERR)
        return true;
    const int stream = event->kind == PROGRAM_STDERR;
    struct spool *spool = &attempt->spools[stream];
    const int64_t limit_bytes = most_bytes(attempt, PLACE_STDOUT + stream);

    spool->size_bytes += (int64_t)event->size;
    if (spool->size_bytes > limit_bytes)
        return error_set(err, ERR_UNIT, "the program printed more than its limit of %s on %s",
                         word_bytes(limit_bytes).text, log_stream_names[stream]);
    return file_write_all(spool->fd, event->bytes, event->size) ||
           error_errno(err, "cannot keep what the program prints") || error_recode(err, ERR_STORE);
}

/* A small output travels in the report, so its file goes at once. */
static bool add_file(const struct program_attempt *attempt, int place, bool exists,
                     struct text *packed, struct error *err)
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
    outputs_pack(packed, &(struct output){ref.size_bytes, is_small ? bytes : NULL, ref.sha256});
    return ref.size_bytes % (int64_t)buffer->element.size_bytes == 0 ||
           error_set(err, ERR_UNIT, "%s has %s, but must hold whole elements of %zu bytes each",
                     buffer->name, word_count(ref.size_bytes, "byte").text,
                     buffer->element.size_bytes);
}

static bool check_success(const struct program_attempt *attempt,
                          const struct program_result *result, struct error *err)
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

static bool check_ending(const struct program_attempt *attempt, const struct program_ending *ending,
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

bool attempt_collect(struct program_attempt *attempt, const struct program_ending *ending,
                     struct text *packed, struct error *err)
{
    const size_t record_bytes = output_at(attempt, PLACE_RESULT)->element.size_bytes;
    struct program_result result = {.exit_status = ending->status};

    for (int i = 0; i < attempt->job.output_count; i++)
        result.missing_outputs |= (uint32_t)(ending->output_bytes[i] < 0) << i;
    bool ok = check_ending(attempt, ending, err) && check_success(attempt, &result, err);

    outputs_pack(packed,
                 &(struct output){(int64_t)record_bytes, .bytes = (const unsigned char *)&result});
    for (int place = PLACE_STDOUT; ok && place < app_of(attempt)->output_count; place++)
        ok = add_file(attempt, place,
                      place < PLACE_FIRST_FILE ||
                          ending->output_bytes[place - PLACE_FIRST_FILE] >= 0,
                      packed, err);
    return ok;
}

void attempt_end(struct program_attempt *attempt, bool keeps_outputs)
{
    for (int i = 0; i < LOG_STREAMS; i++)
        file_close(&attempt->spools[i].fd);
    for (int place = PLACE_STDOUT; !keeps_outputs && place < app_of(attempt)->output_count; place++)
        unlink(output_path(attempt, place).text);
    arena_free(&attempt->arena);
}
