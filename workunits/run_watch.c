#include "workunits/run_watch.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/log_piece.h"
#include "workunits/echo.h"

/* However the server answers, this does not spin. */
#define LEAST_GAP_MS 5
#define LOG_PATIENCE_MS 10000
#define QUIET_MS 1500

struct watch {
    struct session *session;
    const char *batch, *target;
    struct echo echoes[LOG_STREAMS];
    struct log_piece seen; /* its offsets are those to ask for */
    int64_t version;
    bool is_over, has_told_of_wait, has_told_of_gap;
};

static bool fetch(struct watch *watch, const char *part, json_t **reply, struct error *err)
{
    const struct path path = path_printf("/batches/%s%s", watch->batch, part);
    int failures = 0;

    while (!http_fetch_json(watch->session->http,
                            (struct http_call){.path = path.text, .patience_ms = LOG_PATIENCE_MS},
                            reply, err))
        if (!session_retries(watch->session, &failures, err))
            return false;
    return true;
}

static void take_attempt(struct watch *watch, const struct log_piece *piece)
{
    if (piece->task != watch->seen.task || piece->attempt != watch->seen.attempt) {
        if (watch->seen.task)
            log_line("lull: the program was interrupted, and has been started again.");
        watch->seen = (struct log_piece){piece->task, .attempt = piece->attempt};
        for (int i = 0; i < LOG_STREAMS; i++)
            echo_rewind(&watch->echoes[i]);
    }
    if (piece->is_paused != watch->seen.is_paused)
        log_line(piece->is_paused ? "lull: the program is paused, until its host is free again."
                                  : "lull: the program goes on.");
    watch->seen.is_paused = piece->is_paused;
}

static bool take_part(struct watch *watch, int stream, const struct log_part *part,
                      struct error *err)
{
    struct echo *echo = &watch->echoes[stream];

    if (!part->size)
        return true;
    if (part->offset == (int64_t)echo->position) {
        watch->seen.parts[stream].offset = part->offset + part->size;
        return echo_add(echo, part->bytes, (size_t)part->size, err);
    }
    if (!watch->has_told_of_gap && echo->is_terminal)
        log_line("lull: some output came too quickly to be shown. It follows at the end.");
    watch->has_told_of_gap = true;
    watch->seen.parts[stream].offset = FILE_MAX_BYTES;
    return true;
}

static bool take_log(struct watch *watch, const json_t *json, struct error *err)
{
    struct arena arena = {0};
    struct log_piece piece;
    bool ok = log_piece_from_json(json, &arena, &piece, err);

    if (ok)
        take_attempt(watch, &piece);
    for (int i = 0; ok && i < LOG_STREAMS; i++)
        ok = take_part(watch, i, &piece.parts[i], err);
    arena_free(&arena);
    return ok;
}

/* For a run that no host holds. */
static bool check_prospects(struct watch *watch, struct error *err)
{
    json_t *batch;

    if (!fetch(watch, "", &batch, err))
        return false;
    const char *obstacle = json_string_at(json_object_get(batch, "waiting"), "detail");
    const bool ok = !obstacle[0] || text_equal(json_string_at(batch, "state"), "paused") ||
                    error_set(err, ERR_CONFLICT, "%s cannot run it: %s", watch->target, obstacle);

    if (ok && !watch->has_told_of_wait && !json_integer_at(batch, "leased_tasks"))
        log_line("lull: waiting for %s, which has not taken it: its owner may be using it, another "
                 "run may be ahead, or it may have just gone offline. Ctrl-C cancels.",
                 watch->target);
    watch->has_told_of_wait = true;
    json_decref(batch);
    return ok;
}

/* What follows "unit 1 failed on a host: " and the like. */
static const char *cause_of(const char *problem)
{
    return strstr(problem, ": ") ? strstr(problem, ": ") + 2 : problem;
}

static bool take_state(struct watch *watch, const json_t *reply, bool is_quiet, struct error *err)
{
    const char *state = json_string_at(reply, "state"),
               *problem = json_string_at(reply, "last_problem");

    watch->is_over = text_equal(state, "done");
    if (text_equal(state, "cancelled"))
        return error_set(err, ERR_CONFLICT, "the run has been cancelled");
    if (watch->is_over || json_is_true(json_object_get(reply, "leased")))
        return true;
    if (problem[0])
        return error_set(err, ERR_CONFLICT, "%s could not run it: %s", watch->target,
                         cause_of(problem));
    return !is_quiet || check_prospects(watch, err);
}

/* The server keeps the request until there is news, or for two seconds. */
static bool hear(struct watch *watch, struct error *err)
{
    const struct log_piece *seen = &watch->seen;
    const struct path part = path_printf("/log?version=%" PRId64 "&task=%" PRId64
                                         "&attempt=%" PRId64 "&stdout=%" PRId64 "&stderr=%" PRId64,
                                         watch->version, seen->task, seen->attempt,
                                         seen->parts[0].offset, seen->parts[1].offset);
    const int64_t began_ms = clock_monotonic_ms();
    json_t *reply;

    if (!fetch(watch, part.text, &reply, err))
        return false;
    const int64_t took_ms = clock_monotonic_ms() - began_ms;
    const bool is_same = watch->version == json_integer_at(reply, "version");
    const bool ok =
        (!json_has(reply, "log") || take_log(watch, json_object_get(reply, "log"), err)) &&
        take_state(watch, reply, took_ms >= QUIET_MS, err);

    watch->version = json_integer_at(reply, "version");
    json_decref(reply);
    if (is_same && took_ms < LEAST_GAP_MS)
        clock_sleep_ms(LEAST_GAP_MS);
    return ok;
}

/* A batch of one unit has one line in its feed. */
static bool fetch_outcome(struct watch *watch, json_t **row, struct error *err)
{
    if (!fetch(watch, "/feed?limit=1", row, err))
        return false;
    return text_equal(json_string_at(*row, "event"), "valid") ||
           error_set(err, ERR_CONFLICT, "the run failed: %s", json_string_at(*row, "reason"));
}

static struct path file_path(const struct watch *watch, const char *name)
{
    return path_printf("/batches/%s/units/1/files/%s", watch->batch, name);
}

static bool find_file(const json_t *row, const char *name, struct file_ref *ref, struct error *err)
{
    return json_to_file_ref(json_object_get(json_object_get(row, "files"), name), ref, err) ||
           error_prefix(err, "the server's reply: %s", name);
}

static bool add_to_echo(void *echo, const char *bytes, size_t size, struct error *err)
{
    return echo_add(echo, bytes, size, err);
}

static bool show_rest(struct watch *watch, const json_t *row, struct echo *echo, struct error *err)
{
    const struct path path = file_path(watch, echo->name);
    const struct http_call call = {.path = path.text, .sink = add_to_echo, .context = echo};
    struct file_ref ref;
    int failures = 0;
    bool ok;

    if (!find_file(row, echo->name, &ref, err))
        return false;
    if (echo_has_shown(echo, &ref))
        return true;
    do {
        echo_rewind(echo);
        ok = http_stream(watch->session->http, &call, err);
    } while (!ok && session_retries(watch->session, &failures, err));
    return ok && echo_finish(echo, err) &&
           (echo_has_shown(echo, &ref) ||
            error_set(err, ERR_UNTRUSTED, "the server's copy of %s is damaged", echo->name));
}

static bool save_output(struct watch *watch, const json_t *row, const struct run_file *output,
                        struct error *err)
{
    struct file_ref ref;

    return find_file(row, output->name.text, &ref, err) &&
           folder_make(path_parent(output->path).text, 0777, err) &&
           session_download(watch->session->http, file_path(watch, output->name.text).text, &ref,
                            output->path, err);
}

static bool take_result(struct watch *watch, const json_t *row, const struct run_order *order,
                        int *exit_status, struct error *err)
{
    const json_t *result = json_object_get(row, "result");
    const int64_t missing = json_integer_at(result, "missing_outputs");
    bool ok = json_get_int(result, "exit_status", 0, 255, exit_status, err);

    for (int i = 0; ok && i < order->output_count; i++)
        ok = missing >> i & 1 || save_output(watch, row, &order->outputs[i], err);
    for (int i = 0; ok && i < LOG_STREAMS; i++)
        ok = show_rest(watch, row, &watch->echoes[i], err);
    for (int i = 0; ok && i < order->output_count; i++)
        if (missing >> i & 1)
            log_line("lull: the program did not write %s.", order->outputs[i].place);
    if (ok && missing && !*exit_status)
        *exit_status = 1;
    return ok;
}

bool run_watch(struct session *session, const char *batch, const char *target,
               const struct run_order *order, struct run_ending *ending, struct error *err)
{
    struct watch watch = {session, batch, .target = target};
    json_t *row = NULL;
    bool ok = true;

    for (int i = 0; i < LOG_STREAMS; i++)
        echo_start(&watch.echoes[i], STDOUT_FILENO + i, log_stream_names[i]);
    while (ok && !watch.is_over)
        ok = hear(&watch, err);
    ending->has_result = ok && fetch_outcome(&watch, &row, err);
    ok = ending->has_result && take_result(&watch, row, order, &ending->exit_status, err);
    json_decref(row);
    for (int i = 0; i < LOG_STREAMS; i++) {
        ending->is_unread |= watch.echoes[i].is_unread;
        echo_free(&watch.echoes[i]);
    }
    return ok;
}
