#include <float.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/log.h"
#include "common/manifest.h"
#include "common/protocol.h"
#include "workunits/commands.h"
#include "workunits/grid.h"
#include "workunits/progress.h"
#include "workunits/session.h"

#define ONLY_MOST 64
#define CREDIT_MOST 1000000

struct submission {
    struct session session;
    const char *name;
    int64_t quorum, priority, credit, id;
    bool appends, may_repeat, has_trial, is_public, is_adaptive, names_files;
    json_t *only, *tolerance;
    struct manifest *manifest;
    struct grid grid;
    struct unit unit;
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

static bool make_unit(struct submission *submission, int64_t index, struct error *err)
{
    return grid_unit(&submission->grid, index, &submission->unit, err) ||
           (submission->grid.unit_count > 1 && error_prefix(err, "unit %" PRId64, index + 1));
}

/* A wrong value is most often at one end, and is better found before anything is sent. */
static bool check_units(struct submission *submission, struct error *err)
{
    const int64_t last = submission->grid.unit_count - 1;

    for (int64_t index = 0; index < last; index += submission->grid.files_differ ? 1 : last)
        if (!make_unit(submission, index, err))
            return false;
    return make_unit(submission, last, err);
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

    return json_has(reply, submission->names_files ? "most_name_bytes"
                           : has_terms             ? "only_count"
                                                   : "most_rows") ||
           error_set(err, ERR_INVALID, "the server is older than this lull: upgrade lull-server");
}

static bool begin(struct submission *submission, struct error *err)
{
    json_t *reply;
    const bool ok =
        post(submission, NULL,
             json_pack("{sO* ss sI so sI sI sb sb sb sO sI ss}", "tolerance", submission->tolerance,
                       "name", submission->name, "credit", (json_int_t)submission->credit, "bundle",
                       json_from_hash(&submission->manifest->id), "quorum",
                       (json_int_t)submission->quorum, "priority", (json_int_t)submission->priority,
                       "trial", submission->has_trial, "public", submission->is_public, "adaptive",
                       submission->is_adaptive, "only", submission->only, "units",
                       (json_int_t)submission->grid.unit_count, "if_exists",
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
    struct submission *submission;
    struct progress bar;
    int done_count;
};

static bool upload_file(void *context, const char *path, const struct file_ref *ref,
                        struct error *err)
{
    struct uploading *uploading = context;

    progress_show(&uploading->bar,
                  (double)uploading->done_count++ / uploading->submission->grid.file_count,
                  "uploading");
    return session_upload(&uploading->submission->session, path, ref, err);
}

static bool send_files(struct submission *submission, struct error *err)
{
    struct uploading uploading = {.submission = submission};
    const bool ok = grid_each_file(&submission->grid, upload_file, &uploading, err);

    progress_clear(&uploading.bar);
    return ok;
}

static bool send_piece(struct submission *submission, int64_t first, int64_t end, struct error *err)
{
    json_t *rows = json_array(), *reply = NULL;

    for (int64_t index = first; index < end; index++)
        json_array_append_new(rows, grid_row(&submission->grid, index));
    const bool ok = post(submission, "units",
                         json_pack("{sI so so}", "first", (json_int_t)first + 1, "columns",
                                   grid_columns(&submission->grid), "rows", rows),
                         &reply, err);
    json_decref(reply);
    return ok;
}

static bool send_units(struct submission *submission, struct error *err)
{
    /* 100 bytes is more than a flag's values take in a row, but for a file's name. */
    const int name_bytes = submission->names_files ? 2 * INPUT_NAME_MAX_BYTES : 0;
    const int64_t piece =
        LESSER(piece_most_rows(app_input_count(&submission->manifest->app)),
               PIECE_MAX_BYTES / (INT64_C(100) * submission->grid.axis_count + 10 + name_bytes));
    const int64_t total = submission->grid.unit_count;
    struct progress bar = {0};
    bool ok = true;

    for (int64_t first = 0; ok && first < total; first += piece) {
        progress_show(&bar, (double)first / (double)total, "submitting");
        ok = send_piece(submission, first, LESSER(first + piece, total), err);
    }
    progress_clear(&bar);
    return ok;
}

static void describe_outcome(const struct submission *submission, const json_t *batch)
{
    const struct word units = word_count(submission->grid.unit_count, "unit");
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

static bool read_flags(struct submission *submission, const struct arguments *arguments,
                       struct error *err)
{
    submission->appends = flag_given(arguments, "append");
    submission->may_repeat = flag_given(arguments, "if-new");
    submission->has_trial = !flag_given(arguments, "no-trial");
    submission->is_public = flag_given(arguments, "public");
    submission->is_adaptive = flag_given(arguments, "adaptive");
    submission->names_files = flag_given(arguments, "each");
    if (arguments->operand_count > 1 && !submission->names_files)
        return error_set(err, ERR_USAGE, "did not expect \"%.60s\": files go after --each INPUT",
                         arguments->operands[1]);
    if (submission->appends && flag_given(arguments, "priority"))
        return error_set(err, ERR_USAGE,
                         "a batch has one priority: \"lull batch priority\" sets it");
    if (submission->appends && flag_given(arguments, "credit"))
        return error_set(err, ERR_USAGE, "a batch keeps the credit that it began with");
    submission->credit = 1;
    return flag_number(arguments, "credit", 1, CREDIT_MOST, &submission->credit, err) &&
           flag_required(arguments, "name", &submission->name, err) &&
           read_only(submission, arguments, err) &&
           read_bound(submission, arguments, "rtol", err) &&
           read_bound(submission, arguments, "atol", err) &&
           flag_number(arguments, "quorum", 1, QUORUM_MOST, &submission->quorum, err) &&
           flag_number(arguments, "priority", -PRIORITY_MOST, PRIORITY_MOST, &submission->priority,
                       err) &&
           session_check_name("a batch", submission->name, err);
}

static bool fill(struct submission *submission, const struct arguments *arguments,
                 struct error *err)
{
    if (read_flags(submission, arguments, err) &&
        session_open(arguments, &submission->session, err) &&
        fetch_manifest(submission, arguments->operands[0], err) &&
        grid_read(&submission->manifest->app, arguments, &submission->grid, err) &&
        check_units(submission, err) && begin(submission, err) && send_files(submission, err) &&
        send_units(submission, err))
        return true;
    error_append(err, ". Nothing was submitted.");
    if (err->code == ERR_CONFLICT && !submission->id && !submission->appends &&
        !submission->may_repeat && strstr(err->message, "already a batch called"))
        error_append(err, " --append adds to it, and --if-new accepts it if it is the same.");
    return false;
}

static bool run(const struct arguments *arguments, struct error *err)
{
    struct submission *submission = memory_new(1, sizeof *submission);
    json_t *batch = NULL;

    const bool is_filled = fill(submission, arguments, err);
    const bool ok =
        is_filled &&
        post(submission, "open",
             json_pack("{sI}", "units", (json_int_t)submission->grid.unit_count), &batch, err);
    if (is_filled && !ok && err->code == ERR_CONFLICT)
        error_append(err, ". Nothing was submitted.");
    if (ok)
        describe(submission, batch, flag_given(arguments, "json"));
    json_decref(batch);
    json_decref(submission->only);
    json_decref(submission->tolerance);
    grid_free(&submission->grid);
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
    "APP [FILE...]",
    1,
    INT32_MAX,
    "Submit a batch of units; several sweeps and ranges multiply",
    flags,
    run};
