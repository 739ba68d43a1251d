#include "workunits/export.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>

#include "common/clock.h"
#include "common/log.h"
#include "workunits/commands.h"

#define EXPORT_TYPE "lull-export"
#define EXPORT_FORMAT 1
#define DESCRIPTION_FILE "export.json"

static bool is_finished(const struct batch_view *view)
{
    return batch_view_is(view, "done") && !batch_view_may_change(view);
}

static bool refuse_unfinished(const struct batch_view *view, struct error *err)
{
    return error_set(err, ERR_BUSY,
                     "%s is not finished: it is %s, with %" PRId64 " of %s valid. %s--partial "
                     "exports what there is",
                     view->name,
                     batch_view_is(view, "done") ? "being checked again"
                                                 : json_string_at(view->json, "state"),
                     view->valid, word_count(view->total, "unit").text,
                     batch_view_may_change(view) ? "--wait waits for it, and " : "");
}

static json_t *describe_batch(const struct batch_view *view)
{
    static const char *const kept[] = {"name",   "account",  "app",       "version",
                                       "bundle", "state",    "submitted", "finished",
                                       "quorum", "adaptive", "tolerance", "withdrawn"};
    json_t *batch = json_object();

    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (json_has(view->json, kept[i]))
            json_object_set(batch, kept[i], json_object_get(view->json, kept[i]));
    return batch;
}

/* This much marks a folder as a batch's, from the start. */
static json_t *describe_source(const struct export_job *job)
{
    return json_pack("{ss si s{ss ss} so}", "type", EXPORT_TYPE, "format", EXPORT_FORMAT, "project",
                     "name", json_string_at(job->project, "name"), "url",
                     job->view.session.link.url.text, "batch", describe_batch(&job->view));
}

static json_t *describe_whole(const struct export_job *job)
{
    const struct trust *trust = &job->view.session.trust;
    json_t *json = describe_source(job);

    json_object_update_new(
        json,
        json_pack(
            "{ss ss sb s{sI sI sI} sI sb sb s{ss ss? ss?}}", "exported",
            clock_format(clock_wall_ms()).text, "lull", LULL_VERSION, "complete",
            job->result_count == job->view.total, "units", "total", (json_int_t)job->view.total,
            "valid", (json_int_t)job->result_count, "failed", (json_int_t)job->failure_count,
            "files", (json_int_t)job->file_count, "npy", job->as_npy, "inputs", job->with_inputs,
            "trust", "root", minisign_format_public(&trust->root).text, "signer",
            job->signer ? minisign_format_public(job->signer).text : NULL, "objection",
            trust_objection(trust, job->signer, &job->manifest->id, job->manifest->app.name)));
    return json;
}

static bool is_same_batch(const json_t *a, const json_t *b)
{
    return text_equal(json_string_at(a, "name"), json_string_at(b, "name")) &&
           text_equal(json_string_at(a, "bundle"), json_string_at(b, "bundle")) &&
           text_equal(json_string_at(a, "submitted"), json_string_at(b, "submitted"));
}

static bool check_earlier(const struct export_job *job, const char *folder, struct error *err)
{
    const struct path path = path_join(folder, DESCRIPTION_FILE);
    json_t *earlier = NULL;
    bool ok = (file_exists(path.text) && json_read_file(path.text, MIB, &earlier, err) &&
               text_equal(json_string_at(earlier, "type"), EXPORT_TYPE)) ||
              error_set(err, ERR_CONFLICT, "%s is not empty, and is no export: name a new folder",
                        folder);
    const json_t *batch = json_object_get(earlier, "batch");

    ok = ok &&
         (json_check_format(earlier, EXPORT_FORMAT, err) || error_prefix(err, "%s", path.text)) &&
         (is_same_batch(batch, job->view.json) ||
          error_set(err, ERR_CONFLICT,
                    "%s is the export of another batch (%s, submitted %s): name a new folder",
                    folder, json_string_at(batch, "name"), json_string_at(batch, "submitted")));
    json_decref(earlier);
    return ok;
}

/* The folder stays ours until *lock closes. A file system with no such locks does without. */
static bool claim_folder(struct export_job *job, const char *folder, int *lock, struct error *err)
{
    if (!folder_make(folder, 0777, err))
        return false;
    if ((*lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_errno(err, "cannot open %s", folder);
    if (flock(*lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return error_set(err, ERR_BUSY, "another export to %s is under way", folder);
    /* What an earlier export put there must stay in the list. */
    job->with_inputs |= file_exists(path_join(folder, "inputs").text);
    if (!folder_is_empty(folder))
        return check_earlier(job, folder, err);
    json_t *mark = describe_source(job);
    const bool ok = json_write_file(path_join(folder, DESCRIPTION_FILE).text, mark, 0644, err);
    json_decref(mark);
    return ok;
}

/* The batch may have been retried or added to while its tables were read. */
static bool check_unchanged(struct export_job *job, bool may_be_partial, struct error *err)
{
    struct batch_view *view = &job->view;

    if (!batch_view_check_none_withdrawn(view, err))
        return false;
    if (may_be_partial)
        return job->result_count + job->failure_count <= view->total ||
               batch_view_refresh(view, err);
    return (job->result_count == view->valid && job->failure_count == view->failed) ||
           error_set(err, ERR_BUSY,
                     "%s changed while it was exported: export it again, with --wait", view->name);
}

static bool write_description(struct export_job *job, struct error *err)
{
    json_t *json = describe_whole(job);
    struct text content = {0};

    json_add_indented(&content, json);
    if (content.bytes[content.size - 1] != '\n')
        text_add_string(&content, "\n");
    const bool ok = archive_write(&job->archive, DESCRIPTION_FILE, &content, err);
    text_free(&content);
    json_decref(json);
    return ok;
}

static bool write_all(struct export_job *job, const char *folder, bool may_be_partial,
                      struct error *err)
{
    if (archive_begin(&job->archive, folder, err) && export_write_bundle(job, err) &&
        export_write_tables(job, err) && check_unchanged(job, may_be_partial, err) &&
        export_write_readme(job, err) && write_description(job, err) &&
        archive_seal(&job->archive, err))
        return true;
    error_append(err, ". %s is unfinished; the same command goes on from here", folder);
    return false;
}

static void report(const struct export_job *job, const char *folder, bool as_json)
{
    if (as_json) {
        json_t *json = describe_whole(job);

        json_print(json);
        json_decref(json);
    }
    log_line("Exported %s to %s: %" PRId64 " of %s valid, %" PRId64 " failed, %s (%s).",
             job->view.name, folder, job->result_count, word_count(job->view.total, "unit").text,
             job->failure_count, word_count(job->file_count, "output file").text,
             word_bytes(job->size_bytes).text);
    log_line("Its README.txt says what it holds, and how to check it.");
}

static bool check_may_read_inputs(const struct export_job *job, struct error *err)
{
    const char *role = json_string_at(job->project, "role");

    return text_equal(role, "admin") || text_equal(role, "submitter") ||
           error_set(err, ERR_FORBIDDEN,
                     "--inputs takes an admin's or a submitter's link: input files are private");
}

static bool run(const struct arguments *arguments, struct error *err)
{
    const char *folder = arguments->operands[1];
    const bool may_be_partial = flag_given(arguments, "partial");
    struct export_job job = {.as_npy = flag_given(arguments, "npy"),
                             .with_inputs = flag_given(arguments, "inputs")};
    struct batch_view *view = &job.view;
    int lock = -1;
    const bool ok = batch_view_open(arguments, arguments->operands[0], view, err) &&
                    batch_view_check_server(view, "an export", err) &&
                    http_get(view->session.http, "/project", &job.project, err) &&
                    (!job.with_inputs || check_may_read_inputs(&job, err)) &&
                    (folder_is_empty(folder) || check_earlier(&job, folder, err)) &&
                    (!flag_given(arguments, "wait") || batch_view_await(view, err)) &&
                    (may_be_partial || is_finished(view) || refuse_unfinished(view, err)) &&
                    export_check_bundle(&job, err) && claim_folder(&job, folder, &lock, err) &&
                    write_all(&job, folder, may_be_partial, err);

    if (ok)
        report(&job, folder, flag_given(arguments, "json"));
    archive_close(&job.archive);
    file_close(&lock);
    manifest_free(job.manifest);
    text_free(&job.manifest_text);
    text_free(&job.signature);
    json_decref(job.project);
    batch_view_close(view);
    return ok;
}

static const struct flag flags[] = {
    {"wait", NULL, "wait until every unit is valid or has failed", false},
    {"partial", NULL, "export a batch that is not finished, as far as it has come", false},
    {"npy", NULL, "save output files as NAME.npy, with their type and shape", false},
    {"inputs", NULL, "add the input files, which are otherwise private", false},
    JSON_FLAG,
    {0},
};

const struct command export_command = {
    "export",
    "BATCH DIR",
    2,
    2,
    "Save a finished batch as one folder, fit to archive with a paper\n"
    "\n"
    "It has the results, the failures, their provenance, the output files, the signed bundle and\n"
    "checksums. If it is cut short, the same command goes on from there.",
    flags,
    run};
