#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/protocol.h"
#include "workunits/commands.h"
#include "workunits/output_folder.h"
#include "workunits/row_printer.h"

#define FAILURES_SHOWN 10
#define QUERY_MAX_BYTES 3500
/* A batch that is paused or held makes no event, so it is looked at this often. */
#define FOLLOW_WAIT_SECONDS 5
#define FOLLOW_LEAST_ROUND_MS 200

struct fetch {
    struct batch_view view;
    bool as_csv, follows, only_failures;
    /* Parts of a query: --where; that and --columns; and those and --failed. */
    struct text filter, choice, query;
    struct row_printer printer;
    struct output_folder out; /* its path is NULL without --out */
    struct manifest *manifest;
};

static bool choose_format(const struct arguments *arguments, struct fetch *fetch, struct error *err)
{
    const bool as_json = flag_given(arguments, "json");
    const char *format = flag_value(arguments, "format");

    if (!format)
        format = as_json ? "ndjson" : isatty(STDOUT_FILENO) ? "table" : "csv";
    fetch->printer.as_table = text_equal(format, "table");
    fetch->as_csv = fetch->printer.as_table || text_equal(format, "csv");
    return text_equal(format, "ndjson") || (fetch->as_csv && !as_json) ||
           error_set(err, ERR_USAGE,
                     "--format takes table, csv or ndjson, and --json means ndjson");
}

static void add_flags(const struct arguments *arguments, const char *name, struct text *query)
{
    for (int i = 0; i < arguments->flag_count; i++) {
        if (!text_equal(arguments->flags[i].flag->name, name))
            continue;
        text_printf(query, "&%s=", name);
        http_add_escaped(query, arguments->flags[i].value);
    }
}

static bool check_together(const struct arguments *arguments, struct error *err)
{
    static const char *const clashes[][2] = {
        {"follow", "wait"}, {"failed", "follow"}, {"failed", "where"}, {"failed", "out"}};

    for (size_t i = 0; i < COUNT_OF(clashes); i++)
        if (flag_given(arguments, clashes[i][0]) && flag_given(arguments, clashes[i][1]))
            return error_set(err, ERR_USAGE, "--%s does not go with --%s", clashes[i][0],
                             clashes[i][1]);
    return flag_given(arguments, "out") || !flag_given(arguments, "npy") ||
           error_set(err, ERR_USAGE, "--npy goes with --out");
}

static bool read_flags(const struct arguments *arguments, struct fetch *fetch, struct error *err)
{
    fetch->follows = flag_given(arguments, "follow");
    fetch->only_failures = flag_given(arguments, "failed");
    fetch->out = (struct output_folder){&fetch->view, .path = flag_value(arguments, "out")};
    fetch->printer =
        (struct row_printer){.outlives_reader = fetch->out.path, .bar = &fetch->view.bar};
    add_flags(arguments, "where", &fetch->filter);
    text_add_string(&fetch->choice, text_string(&fetch->filter));
    add_flags(arguments, "columns", &fetch->choice);
    text_printf(&fetch->query, "%s%s", fetch->choice.bytes,
                fetch->only_failures ? FAILURES_QUERY : "");
    return check_together(arguments, err) && choose_format(arguments, fetch, err) &&
           (fetch->choice.size <= QUERY_MAX_BYTES ||
            error_set(err, ERR_USAGE, "--where and --columns take more than %d bytes of a URL",
                      QUERY_MAX_BYTES));
}

static bool check_server(const struct arguments *arguments, const struct batch_view *view,
                         struct error *err)
{
    for (const char *const *flag = (const char *[]){"where", "columns", "follow", "failed", NULL};
         *flag; flag++)
        if (flag_given(arguments, *flag) &&
            !batch_view_check_server(view, word_printf("--%s", *flag).text, err))
            return false;
    return true;
}

static bool prepare_folder(struct fetch *fetch, bool as_npy, struct error *err)
{
    struct text text = {0};
    const bool ok =
        folder_make(fetch->out.path, 0777, err) &&
        (!as_npy || batch_view_fetch_manifest(&fetch->view, &text, &fetch->manifest, err));

    if (ok && as_npy)
        fetch->out.npy_app = &fetch->manifest->app;
    text_free(&text);
    return ok;
}

/* A mistyped column should not come to light after hours. This asks for no rows. */
static bool await_batch(struct fetch *fetch, struct error *err)
{
    const struct path path = path_printf("/batches/%s/results?after=%" PRId64 "%s",
                                         fetch->view.name, BATCH_MAX_UNITS, fetch->choice.bytes);
    struct text none = {0};
    const bool ok = !fetch->choice.size ||
                    http_fetch(fetch->view.session.http, (struct http_call){.path = path.text},
                               LISTING_ROW_MAX_BYTES, &none, err);

    text_free(&none);
    return ok && batch_view_await(&fetch->view, err);
}

static struct listing listing_of(struct fetch *fetch, const char *query, bool is_feed)
{
    return (struct listing){&fetch->view.session, fetch->view.name, query, is_feed,
                            .bar = &fetch->view.bar};
}

static struct listing printed_listing(struct fetch *fetch)
{
    struct listing listing =
        listing_of(fetch, fetch->query.bytes, fetch->follows || fetch->only_failures);

    listing.is_csv = fetch->as_csv;
    listing.take = row_printer_take;
    listing.context = &fetch->printer;
    return listing;
}

static bool print_snapshot(struct fetch *fetch, struct error *err)
{
    struct listing listing = printed_listing(fetch);

    if (!fetch->only_failures && !row_printer_feeds_screen())
        fetch->printer.unit_count = fetch->view.total;
    const bool ok = listing_read(&listing, err) && row_printer_flush(&fetch->printer, err);
    listing_close(&listing);
    return ok;
}

/* The rows wait in the folder, which has room for them where /tmp may not. */
static bool fetch_files(struct fetch *fetch, struct listing *listing, struct error *err)
{
    struct path path = path_join(fetch->out.path, ".rows.XXXXXX");
    const int fd = mkstemp(path.text);
    FILE *rows = fd < 0 ? NULL : fdopen(fd, "w+");

    if (!rows)
        return error_errno(err, "cannot write in %s", fetch->out.path);
    unlink(path.text);
    const bool ok =
        listing_save(listing, rows, fetch->out.path, listing->is_feed ? 0 : fetch->view.total,
                     err) &&
        (listing->is_feed ? output_folder_follow : output_folder_fetch)(&fetch->out, rows, err);
    fclose(rows);
    return ok;
}

struct strays {
    int64_t count;
    struct path first;
};

static void count_stray(void *context, const char *path)
{
    struct strays *strays = context;

    if (strays->count++ == 0)
        strays->first = path_printf("%s", path);
}

static bool download(struct fetch *fetch, struct error *err)
{
    struct listing listing = listing_of(fetch, fetch->filter.bytes, false);
    const struct output_folder *out = &fetch->out;
    const bool ok = fetch_files(fetch, &listing, err);
    struct strays strays = {0};

    listing_close(&listing);
    if (!ok)
        return false;
    log_line("%s has %s of %s (%s), checked by hash.", out->path,
             word_count(out->file_count, "file").text, fetch->view.name,
             word_bytes(out->size_bytes).text);
    if (out->replaced_count)
        log_line("Replaced %s that held something else.",
                 word_count(out->replaced_count, "file").text);
    output_folder_each_stray(out, count_stray, &strays);
    if (strays.count)
        log_line("Warning: it also has %s that no such result names, as %s: perhaps another "
                 "batch's, or a withdrawn result's%s.",
                 word_count(strays.count, "file").text, strays.first.text,
                 fetch->filter.size ? ", or one that --where leaves out" : "");
    return true;
}

static void watch_while_following(void *context)
{
    struct fetch *fetch = context;

    if (!row_printer_is_wanted(&fetch->printer))
        http_interrupt(fetch->view.session.http);
    else if (!row_printer_feeds_screen())
        batch_view_show_progress(&fetch->view);
}

/* A row is printed only once its files are in place, so that its reader may open them. */
static bool follow_round(struct fetch *fetch, struct listing *printed, struct listing *saved,
                         bool is_last, struct error *err)
{
    (fetch->out.path ? saved : printed)->wait_seconds = is_last ? 0 : FOLLOW_WAIT_SECONDS;
    http_watch(fetch->view.session.http, watch_while_following, fetch);
    if (fetch->out.path) {
        if (!fetch_files(fetch, saved, err))
            return false;
        printed->most_rows = saved->row_count - printed->row_count;
        if (!printed->most_rows && !is_last)
            return true;
    }
    return listing_read(printed, err) && row_printer_flush(&fetch->printer, err);
}

/* The batch is looked at before the feed, so the last round has every event that it counts. */
static bool follow(struct fetch *fetch, struct error *err)
{
    struct listing printed = printed_listing(fetch),
                   saved = listing_of(fetch, fetch->filter.bytes, true);
    bool ok = true;

    fetch->view.session.is_patient = true;
    for (bool is_last = false; ok && !is_last;) {
        const int64_t next_round_ms = clock_monotonic_ms() + FOLLOW_LEAST_ROUND_MS;

        is_last = !batch_view_may_change(&fetch->view);
        ok = follow_round(fetch, &printed, &saved, is_last, err);
        if (ok && !is_last) {
            clock_sleep_ms(GREATER(next_round_ms - clock_monotonic_ms(), 0));
            ok = batch_view_refresh(&fetch->view, err);
        }
    }
    http_watch(fetch->view.session.http, NULL, NULL);
    listing_close(&printed);
    listing_close(&saved);
    return ok;
}

static bool tell_failure(void *context, const struct listing *listing, struct error *err)
{
    struct text reason = {0};

    (void)context, (void)err;
    listing_add_field(listing, "reason", &reason);
    log_line("Unit %" PRId64 " failed: %s", listing_unit(listing), text_string(&reason));
    text_free(&reason);
    return true;
}

static bool tell_failures(struct fetch *fetch, struct error *err)
{
    struct listing listing = listing_of(fetch, FAILURES_QUERY, true);

    listing.most_rows = FAILURES_SHOWN;
    listing.take = tell_failure;
    const bool ok = listing_read(&listing, err);
    if (ok && fetch->view.failed > FAILURES_SHOWN)
        log_line("\"lull results %s --failed\" lists all %" PRId64 " with their reasons.",
                 fetch->view.name, fetch->view.failed);
    listing_close(&listing);
    return ok;
}

static bool fetch_all(struct fetch *fetch, struct error *err)
{
    const bool has_shown_failures = fetch->follows || fetch->only_failures;
    const bool ok = (fetch->follows ? follow : print_snapshot)(fetch, err);

    row_printer_finish(&fetch->printer);
    return ok && (!fetch->out.path || download(fetch, err)) &&
           batch_view_check_none_withdrawn(&fetch->view, err) &&
           (!fetch->view.failed || has_shown_failures || tell_failures(fetch, err)) &&
           batch_view_check_complete(&fetch->view, err);
}

static bool run(const struct arguments *arguments, struct error *err)
{
    struct fetch fetch = {0};
    bool ok = read_flags(arguments, &fetch, err) &&
              batch_view_open(arguments, arguments->operands[0], &fetch.view, err) &&
              check_server(arguments, &fetch.view, err) &&
              (!fetch.out.path || prepare_folder(&fetch, flag_given(arguments, "npy"), err)) &&
              (!flag_given(arguments, "wait") || await_batch(&fetch, err)) &&
              fetch_all(&fetch, err);

    /* As other programs end when `head` has had enough. */
    if (!ok && fetch.printer.reader_has_left && !fetch.printer.outlives_reader) {
        command_end_by_signal(SIGPIPE);
        ok = true;
    }
    output_folder_free(&fetch.out);
    manifest_free(fetch.manifest);
    text_free(&fetch.filter);
    text_free(&fetch.choice);
    text_free(&fetch.query);
    batch_view_close(&fetch.view);
    return ok;
}

static const struct flag flags[] = {
    {"wait", NULL, "wait until every unit is valid or has failed", false},
    {"follow", NULL, "print results, failures and withdrawals as they come", false},
    {"format", "table|csv|ndjson", "how to print them (a table at a terminal, or else csv)", false},
    {"where", "TEST", "only rows that pass, as in 'temperature>=2'", true},
    {"columns", "A,B,C", "only these columns", false},
    {"failed", NULL, "print the failed units instead, with their reasons", false},
    {"out", "DIR", "also download the output files, to DIR/UNIT/NAME", false},
    {"npy", NULL, "with --out: as NAME.npy, with their type and shape", false},
    JSON_FLAG,
    {0},
};

const struct command results_command = {
    "results", "BATCH", 1, 1, "Print a batch's results; the exit status is 1 unless all are there",
    flags,     run};
