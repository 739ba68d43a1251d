#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "workunits/commands.h"
#include "workunits/npy_download.h"
#include "workunits/progress.h"
#include "workunits/session.h"

#define ROW_MAX_BYTES MIB
#define FAILURES_SHOWN 10
#define POLL_LEAST_MS 20
#define POLL_LONGEST_MS 2000

struct fetch {
    struct session session;
    const char *batch, *out;
    struct http *file_http; /* the session's is busy with the rows while files come */
    struct text line;
    bool (*take_row)(struct fetch *fetch, const json_t *row, struct error *err);
    int failures_seen;
    bool as_npy;
};

struct tally {
    int64_t total, valid, failed;
};

static struct tally tally_of(const json_t *batch)
{
    const json_t *units = json_object_get(batch, "units");

    return (struct tally){json_integer_at(units, "total"), json_integer_at(units, "valid"),
                          json_integer_at(units, "failed")};
}

static bool get_batch(struct fetch *fetch, json_t **batch, struct error *err)
{
    json_decref(*batch);
    return http_get(fetch->session.http, word_printf("/batches/%s", fetch->batch).text, batch, err);
}

static void show_progress(struct progress *bar, const json_t *batch)
{
    const char *waiting = json_string_at(json_object_get(batch, "waiting"), "detail");
    const struct tally units = tally_of(batch);

    progress_show(bar, (double)(units.valid + units.failed) / (double)GREATER(units.total, 1),
                  path_printf("%" PRId64 " of %s valid%s%s", units.valid,
                              word_count(units.total, "unit").text, waiting[0] ? "; " : "", waiting)
                      .text);
}

/* A batch that is held has met trouble, which a script should hear of. */
static bool may_change(const json_t *batch)
{
    const char *state = json_string_at(batch, "state");

    return text_equal(state, "running") || text_equal(state, "paused") ||
           json_is_true(json_object_get(batch, "rechecking"));
}

/* Asks often at first, so that a quick batch is seen at once, and seldom later. */
static bool await_batch(struct fetch *fetch, json_t **batch, struct error *err)
{
    const int64_t began_ms = clock_monotonic_ms();
    struct progress bar = {0};

    while (may_change(*batch)) {
        int failures = 0;

        show_progress(&bar, *batch);
        clock_sleep_ms(
            LESSER(POLL_LEAST_MS + (clock_monotonic_ms() - began_ms) / 50, POLL_LONGEST_MS));
        while (!get_batch(fetch, batch, err)) {
            progress_clear(&bar);
            if (!session_retries(&fetch->session, &failures, err))
                return false;
        }
    }
    progress_clear(&bar);
    return true;
}

static bool print_bytes(void *context, const char *bytes, size_t size, struct error *err)
{
    const bool at_terminal = *(bool *)context;

    for (size_t i = 0; at_terminal && i < size; i++)
        if ((unsigned char)bytes[i] < ' ' && bytes[i] != '\n' && bytes[i] != '\r')
            return error_set(err, ERR_INVALID,
                             "the server sent control characters among the results");
    return fwrite(bytes, 1, size, stdout) == size || error_errno(err, "cannot write the output");
}

static bool split_rows(void *context, const char *bytes, size_t size, struct error *err)
{
    struct fetch *fetch = context;
    bool ok = true;

    for (const char *end; ok && (end = memchr(bytes, '\n', size));
         size -= (size_t)(end + 1 - bytes), bytes = end + 1) {
        json_t *row;

        text_add(&fetch->line, bytes, (size_t)(end - bytes));
        ok = json_parse(fetch->line.bytes, fetch->line.size, &row, err) &&
             fetch->take_row(fetch, row, err);
        json_decref(row);
        text_clear(&fetch->line);
    }
    text_add(&fetch->line, bytes, size);
    return ok && (fetch->line.size <= ROW_MAX_BYTES ||
                  error_set(err, ERR_TOO_LARGE, "the server sent a row with no end"));
}

static bool stream(struct fetch *fetch, const char *part, http_sink *sink, void *context,
                   struct error *err)
{
    const struct path path = path_printf("/batches/%s/%s", fetch->batch, part);

    text_clear(&fetch->line);
    return http_stream(fetch->session.http,
                       &(struct http_call){.path = path.text, .sink = sink, .context = context},
                       err);
}

static bool save_file(struct fetch *fetch, int64_t unit, const char *name, const json_t *json,
                      struct error *err)
{
    const struct path folder = path_join(fetch->out, word_printf("%" PRId64, unit).text),
                      target = path_join(folder.text, name),
                      source = path_printf("/batches/%s/units/%" PRId64 "/files/%s", fetch->batch,
                                           unit, name);
    struct file_ref ref;
    int fd;

    if (!session_check_name("an output", name + strspn(name, "_"), err) ||
        !json_to_file_ref(json, &ref, err))
        return false;
    if (!fetch->as_npy && hash_open_checked(target.text, name, &ref, &fd, err))
        return close(fd) == 0;
    return folder_make(folder.text, 0777, err) &&
           (fetch->as_npy ? npy_download : session_download)(fetch->file_http, source.text, &ref,
                                                             target.text, err);
}

static bool save_files(struct fetch *fetch, const json_t *row, struct error *err)
{
    const char *name;
    json_t *file;

    json_object_foreach(json_object_get(row, "files"), name, file)
        if (!save_file(fetch, json_integer_at(row, "unit"), name, file, err))
            return false;
    return true;
}

static bool show_failure(struct fetch *fetch, const json_t *row, struct error *err)
{
    (void)err;
    if (fetch->failures_seen++ < FAILURES_SHOWN)
        log_line("Unit %" PRId64 " failed: %s", json_integer_at(row, "unit"),
                 json_string_at(row, "reason"));
    return true;
}

static bool check_complete(struct fetch *fetch, const json_t *batch, struct error *err)
{
    const char *state = json_string_at(batch, "state");
    const struct tally units = tally_of(batch);

    fflush(stdout);
    fetch->take_row = show_failure;
    if (units.failed &&
        !stream(fetch, word_printf("feed?event=failed&current=true&limit=%d", FAILURES_SHOWN).text,
                split_rows, fetch, err))
        return false;
    if (units.valid == units.total)
        return true;
    error_record(err, ERR_BUSY, "%s is incomplete: %" PRId64 " of %s valid, %" PRId64 " failed",
                 fetch->batch, units.valid, word_count(units.total, "unit").text, units.failed);
    if (text_equal(state, "held"))
        error_append(err, "; %s", json_string_at(json_object_get(batch, "waiting"), "detail"));
    else if (text_equal(state, "cancelled"))
        error_append(err, "; it was cancelled");
    else if (units.valid + units.failed < units.total)
        error_append(err, "; --wait waits for the rest");
    return false;
}

/* What was printed may hold a result that has been withdrawn since, or lack one. */
static bool check_none_withdrawn(struct fetch *fetch, const json_t *before, struct error *err)
{
    json_t *after = NULL;
    const bool ok = get_batch(fetch, &after, err) &&
                    (json_integer_at(after, "withdrawn") == json_integer_at(before, "withdrawn") ||
                     error_set(err, ERR_BUSY,
                               "results of %s were withdrawn while they were fetched: fetch them "
                               "again, with --wait",
                               fetch->batch));

    json_decref(after);
    return ok;
}

static bool choose_format(const struct arguments *arguments, const char **format, struct error *err)
{
    const bool as_json = flag_given(arguments, "json");

    *format = flag_given(arguments, "format") ? flag_value(arguments, "format")
              : as_json                       ? "ndjson"
                                              : "csv";
    if (text_equal(*format, "ndjson") || (text_equal(*format, "csv") && !as_json))
        return true;
    return error_set(err, ERR_USAGE, "--format takes csv or ndjson, and --json means ndjson");
}

static bool run(const struct arguments *arguments, struct error *err)
{
    struct fetch fetch = {.batch = arguments->operands[0],
                          .out = flag_value(arguments, "out"),
                          .take_row = save_files,
                          .as_npy = flag_given(arguments, "npy")};
    json_t *batch = NULL;
    const char *format;
    bool ok = choose_format(arguments, &format, err) &&
              (fetch.out || !fetch.as_npy || error_set(err, ERR_USAGE, "--npy goes with --out")) &&
              session_check_name("a batch", fetch.batch, err) &&
              session_open(arguments, &fetch.session, err) && get_batch(&fetch, &batch, err) &&
              (!flag_given(arguments, "wait") || await_batch(&fetch, &batch, err)) &&
              stream(&fetch, word_printf("results?format=%s", format).text, print_bytes,
                     &(bool){isatty(STDOUT_FILENO)}, err);

    if (ok && fetch.out) {
        fetch.file_http = session_connect(&fetch.session);
        ok = folder_make(fetch.out, 0777, err) &&
             stream(&fetch, "results?format=ndjson", split_rows, &fetch, err);
        http_close(fetch.file_http);
    }
    ok = ok && check_none_withdrawn(&fetch, batch, err) && check_complete(&fetch, batch, err);
    json_decref(batch);
    text_free(&fetch.line);
    session_close(&fetch.session);
    return ok;
}

static const struct flag flags[] = {
    {"wait", NULL, "wait until every unit is valid or has failed", false},
    {"format", "csv|ndjson", "how to print them (csv)", false},
    {"out", "DIR", "also download the output files, to DIR/UNIT/NAME", false},
    {"npy", NULL, "with --out: as NAME.npy, with their type and shape", false},
    JSON_FLAG,
    {0},
};

const struct command results_command = {
    "results", "BATCH", 1, 1, "Print a batch's results; the exit status is 1 unless all are there",
    flags,     run};
