#include <float.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/log.h"
#include "common/manifest.h"
#include "common/protocol.h"
#include "workunits/commands.h"
#include "workunits/dry_run.h"
#include "workunits/meter.h"
#include "workunits/session.h"

#define ONLY_MOST 64
#define CREDIT_MOST 1000000

struct submission {
    struct session session;
    const char *name;
    int64_t quorum, priority, credit, id;
    bool appends, may_repeat, has_trial, is_public, is_adaptive, is_dry;
    json_t *only, *tolerance;
    struct manifest *manifest;
    struct lineup lineup;
};

/* A batch stays on the bundle and the quorum that it began with. */
static bool find_bundle(struct submission *submission, const char *app, struct hash *bundle,
                        struct error *err)
{
    const struct word path = submission->appends ? word_printf("/batches/%s", submission->name)
                                                 : word_printf("/apps/%s", app);
    json_t *reply = NULL;
    bool ok = http_get(submission->session.http, path.text, &reply, err) &&
              json_get_hash(reply, "bundle", bundle, err);

    if (ok && submission->appends && !text_equal(json_string_at(reply, "app"), app))
        ok = error_set(err, ERR_INVALID, "%s is a batch of %.60s, not of %s", submission->name,
                       json_string_at(reply, "app"), app);
    if (!submission->quorum)
        submission->quorum =
            submission->appends ? json_integer_at(reply, "quorum") : QUORUM_DEFAULT;
    json_decref(reply);
    return ok;
}

static bool fetch_manifest(struct submission *submission, const char *app, struct error *err)
{
    struct text text = {0};
    struct hash bundle;
    const bool ok =
        session_check_name("a published app", app, err) &&
        find_bundle(submission, app, &bundle, err) &&
        http_fetch(
            submission->session.http,
            (struct http_call){
                .path = word_printf("/bundles/%s/" MANIFEST_FILE, hash_format(&bundle).text).text},
            MANIFEST_MAX_BYTES, &text, err) &&
        manifest_parse(&text, &submission->manifest, err);

    text_free(&text);
    return ok;
}

/* Every one of these requests may safely be sent again. Takes over `body`. */
static bool post(struct submission *submission, const char *action, json_t *body, json_t **reply,
                 struct error *err)
{
    const struct word path =
        action ? word_printf("/submissions/%" PRId64 "/%s", submission->id, action)
               : word_printf("/submissions");
    int failures = 0;
    bool ok;

    do
        ok = http_post(submission->session.http, path.text, json_incref(body), reply, err);
    while (!ok && session_retries(&submission->session, &failures, err));
    json_decref(body);
    return ok;
}

/* A server that does not know "only" would ignore it, and send the inputs to anyone's hosts. */
static bool check_server(const struct submission *submission, const json_t *reply,
                         struct error *err)
{
    const bool has_terms = submission->tolerance || submission->is_public ||
                           submission->is_adaptive || json_array_size(submission->only) > 0;

    return json_has(reply, json_array_size(submission->lineup.label_names) ? "most_labels"
                           : submission->lineup.names_files                ? "most_name_bytes"
                           : has_terms                                     ? "only_count"
                                                                           : "most_rows") ||
           error_set(err, ERR_INVALID, "the server is older than this lull: upgrade lull-server");
}

static bool begin(struct submission *submission, struct error *err)
{
    json_t *reply;
    const bool ok =
        post(submission, NULL,
             json_pack("{sO* sO ss sI so sI sI sb sb sb sO sI ss}", "tolerance",
                       submission->tolerance, "label_columns", submission->lineup.label_names,
                       "name", submission->name, "credit", (json_int_t)submission->credit, "bundle",
                       json_from_hash(&submission->manifest->id), "quorum",
                       (json_int_t)submission->quorum, "priority", (json_int_t)submission->priority,
                       "trial", submission->has_trial, "public", submission->is_public, "adaptive",
                       submission->is_adaptive, "only", submission->only, "units",
                       (json_int_t)submission->lineup.unit_count, "if_exists",
                       submission->appends      ? "append"
                       : submission->may_repeat ? "match"
                                                : "refuse"),
             &reply, err) &&
        json_get_integer(reply, "submission", 1, ID_MAX, &submission->id, err) &&
        check_server(submission, reply, err);

    json_decref(reply);
    return ok;
}

struct uploading {
    struct session *session;
    struct meter meter;
};

static bool upload_file(void *context, const char *path, const struct file_ref *ref,
                        struct error *err)
{
    struct uploading *uploading = context;

    return session_upload_metered(uploading->session, path, ref, &uploading->meter, err);
}

static bool send_files(struct submission *submission, struct error *err)
{
    struct uploading uploading = {
        &submission->session, {"uploading", .total_bytes = lineup_file_bytes(&submission->lineup)}};
    const bool ok = grid_each_file(&submission->lineup.grid, upload_file, &uploading, err);

    progress_clear(&uploading.meter.bar);
    return ok;
}

/* No less than it takes as JSON. No string here has a control that needs six bytes. */
static int64_t most_bytes_of(const json_t *row)
{
    size_t size = 3;

    for (size_t i = 0; i < json_array_size(row); i++) {
        const json_t *value = json_array_get(row, i);

        size += json_is_object(value)   ? 128 + 2 * strlen(json_string_at(value, "name"))
                : json_is_string(value) ? 3 + 2 * json_string_length(value)
                                        : 26;
    }
    return (int64_t)size;
}

static bool send_piece(struct submission *submission, int64_t *sent_count, struct error *err)
{
    struct lineup *lineup = &submission->lineup;
    const int64_t most = LESSER(piece_most_rows(app_input_count(&submission->manifest->app)),
                                lineup->unit_count - *sent_count);
    json_t *rows = json_array(), *reply = NULL, *row;
    int64_t count = 0;
    bool ok = true;

    /* The other half is room for the row that passes the mark, and for the names. */
    for (int64_t size_bytes = 0; ok && count < most && size_bytes < PIECE_MAX_BYTES / 2; count++) {
        ok = lineup_row(lineup, *sent_count + count, &row, err);
        size_bytes += most_bytes_of(row);
        json_array_append_new(rows, row);
    }
    ok = ok && post(submission, "units",
                    json_pack("{sI sO sO sO}", "first", (json_int_t)*sent_count + 1, "columns",
                              lineup->columns, "label_columns", lineup->label_names, "rows", rows),
                    &reply, err);
    *sent_count += count;
    json_decref(rows);
    json_decref(reply);
    return ok;
}

static bool send_units(struct submission *submission, struct error *err)
{
    const int64_t total = submission->lineup.unit_count;
    struct progress bar = {0};
    bool ok = true;

    for (int64_t sent_count = 0; ok && sent_count < total;) {
        progress_count(&bar, sent_count, total, "unit", "submitting");
        ok = send_piece(submission, &sent_count, err);
    }
    progress_clear(&bar);
    return ok;
}

static void describe_outcome(const struct submission *submission, const json_t *batch)
{
    const struct word units = word_count(submission->lineup.unit_count, "unit");
    const int64_t first = json_integer_at(batch, "first_unit");

    if (json_is_true(json_object_get(batch, "repeated")))
        log_line("%s already has the same %s, and is %s. Nothing was added.", submission->name,
                 units.text, json_string_at(batch, "state"));
    else if (submission->appends)
        log_line("Added %s to %s, from unit %" PRId64 " on.", units.text, submission->name, first);
    else
        log_line("Submitted %s: %s of %s version %" PRId64 ", quorum %" PRId64 ".",
                 submission->name, units.text, submission->manifest->app.name,
                 json_integer_at(batch, "version"), submission->quorum);
}

static void describe(const struct submission *submission, const json_t *batch, bool as_json)
{
    const json_t *waiting = json_object_get(batch, "waiting");
    const char *reason = json_string_at(waiting, "reason");
    const bool lacks_accounts = text_equal(reason, "no_host") || text_equal(reason, "no_quorum");

    if (as_json)
        json_print(batch);
    describe_outcome(submission, batch);
    if (json_is_object(waiting))
        log_line("Warning: it cannot finish yet: %s.%s", json_string_at(waiting, "detail"),
                 submission->quorum > 1 && lacks_accounts
                     ? " With --quorum 1, one account's report is taken unchecked."
                     : "");
    if (json_is_true(json_object_get(batch, "public")))
        log_line("It is public: anyone may read its parameters and results.");
    log_line("Next: lull results %s --wait", submission->name);
}

static bool read_only(struct submission *submission, const struct arguments *arguments,
                      struct error *err)
{
    submission->only = json_array();
    for (int i = 0; i < arguments->flag_count; i++)
        if (text_equal(arguments->flags[i].flag->name, "only"))
            json_array_append_new(submission->only, json_printable(arguments->flags[i].value));
    return json_array_size(submission->only) <= ONLY_MOST ||
           error_set(err, ERR_USAGE, "--only may be given at most %d times", ONLY_MOST);
}

static bool read_bound(struct submission *submission, const struct arguments *arguments,
                       const char *name, struct error *err)
{
    const char *text = flag_value(arguments, name);
    char *end;

    if (!text)
        return true;
    const double bound = strtod(text, &end);
    if (*end || end == text || !(bound >= 0 && bound <= DBL_MAX))
        return error_set(err, ERR_USAGE,
                         "--%s is \"%.60s\", but takes a number from 0 up, such as 1e-6", name,
                         text);
    if (!submission->tolerance)
        submission->tolerance = json_object();
    json_object_set_new(submission->tolerance, name, json_real(bound));
    return true;
}

static bool read_name(struct submission *submission, const struct arguments *arguments,
                      struct error *err)
{
    if (submission->is_dry && !submission->appends && !flag_given(arguments, "name"))
        return true;
    return flag_required(arguments, "name", &submission->name, err) &&
           session_check_name("a batch", submission->name, err);
}

static bool read_flags(struct submission *submission, const struct arguments *arguments,
                       struct error *err)
{
    submission->appends = flag_given(arguments, "append");
    submission->may_repeat = flag_given(arguments, "if-new");
    submission->has_trial = !flag_given(arguments, "no-trial");
    submission->is_public = flag_given(arguments, "public");
    submission->is_adaptive = flag_given(arguments, "adaptive");
    submission->is_dry = flag_given(arguments, "dry-run");
    if (submission->appends && flag_given(arguments, "priority"))
        return error_set(err, ERR_USAGE,
                         "a batch has one priority: \"lull batch priority\" sets it");
    if (submission->appends && flag_given(arguments, "credit"))
        return error_set(err, ERR_USAGE, "a batch keeps the credit that it began with");
    submission->credit = 1;
    return flag_number(arguments, "credit", 1, CREDIT_MOST, &submission->credit, err) &&
           lineup_check_flags(arguments, err) && read_name(submission, arguments, err) &&
           read_only(submission, arguments, err) &&
           read_bound(submission, arguments, "rtol", err) &&
           read_bound(submission, arguments, "atol", err) &&
           flag_number(arguments, "quorum", 1, QUORUM_MOST, &submission->quorum, err) &&
           flag_number(arguments, "priority", -PRIORITY_MOST, PRIORITY_MOST, &submission->priority,
                       err);
}

static bool prepare(struct submission *submission, const struct arguments *arguments,
                    struct error *err)
{
    struct lineup *lineup = &submission->lineup;

    if (!read_flags(submission, arguments, err) ||
        !session_open(arguments, &submission->session, err) ||
        !fetch_manifest(submission, arguments->operands[0], err) ||
        !lineup_read(&submission->manifest->app, arguments, lineup, err))
        return false;
    for (size_t i = 0; i < json_array_size(lineup->notes); i++)
        log_line("%s", json_string_value(json_array_get(lineup->notes, i)));
    return lineup_check(lineup, submission->is_dry, err);
}

static bool fill(struct submission *submission, const struct arguments *arguments,
                 struct error *err)
{
    if (prepare(submission, arguments, err) &&
        (submission->is_dry ||
         (begin(submission, err) && send_files(submission, err) && send_units(submission, err))))
        return true;
    error_append(err, ". Nothing was submitted.");
    if (err->code == ERR_CONFLICT && !submission->id && !submission->appends &&
        !submission->may_repeat && strstr(err->message, "already a batch called"))
        error_append(err, " --append adds to it, and --if-new accepts it if it is the same.");
    return false;
}

static bool open_batch(struct submission *submission, bool as_json, struct error *err)
{
    json_t *batch = NULL;
    const bool ok =
        post(submission, "open",
             json_pack("{sI}", "units", (json_int_t)submission->lineup.unit_count), &batch, err);

    if (ok)
        describe(submission, batch, as_json);
    else if (err->code == ERR_CONFLICT)
        error_append(err, ". Nothing was submitted.");
    json_decref(batch);
    return ok;
}

static bool run(const struct arguments *arguments, struct error *err)
{
    struct submission *submission = memory_new(1, sizeof *submission);
    const bool as_json = flag_given(arguments, "json");
    const bool ok = fill(submission, arguments, err) &&
                    (submission->is_dry ? dry_run_show(&submission->lineup, as_json, err)
                                        : open_batch(submission, as_json, err));

    json_decref(submission->only);
    json_decref(submission->tolerance);
    lineup_free(&submission->lineup);
    manifest_free(submission->manifest);
    session_close(&submission->session);
    free(submission);
    return ok;
}

static const struct flag flags[] = {
    {"name", "BATCH", "what to call the batch", false},
    SET_FLAG,
    {"sweep", "NAME=FIRST..LAST:STEP", "a unit for each value, LAST too; or NAME=A,B,C", true},
    {"range", "START,COUNT=FIRST..LAST:SIZE", "a unit for each piece of the range, LAST too", true},
    {"each", "INPUT", "a unit for each FILE, or for each file in a folder", false},
    {"label", "COLUMN", "keep this column of the table, to come back with the results", true},
    {"ignore", "COLUMN", "pass over this column of the table", true},
    {"decimal", "point|comma", "the table's decimal mark, where its numbers do not show it", false},
    {"encoding", "NAME", "the table's, if not UTF-8, UTF-16 or Windows-1252", false},
    {"dry-run", NULL, "check the units and show some of them, and send nothing", false},
    {"quorum", "N", "how many independent hosts must agree (2)", false},
    {"rtol", "X", "with --atol, replaces the app's tolerance on every real field", false},
    {"atol", "X", "the same; whichever of the two is not given is 0", false},
    {"adaptive", NULL, "run a proven device's units once, and check 5% of them", false},
    {"only", "ACCOUNT", "run it only on this account's hosts", true},
    {"public", NULL, "let anyone read its status and results, with no token", false},
    {"priority", "N", "among your batches, a higher one is served first (0)", false},
    {"credit", "N", "what each host that agrees on a unit earns (1)", false},
    {"no-trial", NULL, "serve every unit at once, without trying a few first", false},
    {"if-new", NULL, "succeed, adding nothing, if this very batch is already there", false},
    {"append", NULL, "add the units to the batch of that name, unless it has had them", false},
    JSON_FLAG,
    {0},
};

const struct command submit_command = {
    "submit",
    "APP [TABLE | FILE...]",
    1,
    INT32_MAX,
    "Submit a batch of units; a table's rows, sweeps and ranges multiply\n"
    "TABLE is CSV, TSV, JSON or NDJSON, with a column for each parameter or input that it gives.\n"
    "As \"-\", it is read from stdin.",
    flags,
    run};
