/* What an export says to whoever finds it years later, without lull. */
#include <inttypes.h>

#include "workunits/export.h"

static void add_summary(const struct export_job *job, struct text *out)
{
    const struct batch_view *view = &job->view;
    const int64_t missing = view->total - job->result_count - job->failure_count;
    const char *finished = json_string_at(view->json, "finished");
    char project[256];

    text_copy_printable(project, sizeof project, json_string_at(job->project, "name"));
    text_printf(out, "The batch %s, computed by volunteers with lull\n\n", view->name);
    text_printf(out, "Project    %s, at %s\n", project, view->session.link.url.text);
    text_printf(out, "App        %s, version %" PRId64 "\n", job->manifest->app.name,
                json_integer_at(view->json, "version"));
    text_printf(out, "Bundle     %s\n", hash_format(&job->manifest->id).text);
    text_printf(out, "Units      %" PRId64 " of %" PRId64 " valid, %" PRId64 " failed\n",
                job->result_count, view->total, job->failure_count);
    text_printf(out, "Quorum     %" PRId64 "\n", json_integer_at(view->json, "quorum"));
    if (finished[0]) {
        struct word time = word_printf("%s", finished);

        text_make_printable(time.text);
        text_printf(out, "Finished   %s\n", time.text);
    }
    if (missing > 0)
        text_printf(out, "\nIt is INCOMPLETE: it lacks %s that had not been decided.\n",
                    word_count(missing, "unit").text);
}

static void add_contents(const struct export_job *job, struct text *out)
{
    text_add_string(
        out,
        "\nContents\n\n"
        "results.csv      a row for each valid unit: its parameters, labels and result\n"
        "results.ndjson   the same, a JSON object a line, with files' hashes and validation\n"
        "failures.csv     the units that failed, with their reasons; failures.ndjson likewise\n"
        "provenance.csv   a row for each device that agreed on a result\n");
    if (job->file_count)
        text_printf(out, "files/UNIT/      each unit's output files, %s\n",
                    job->as_npy ? "in NumPy's format" : "as raw little-endian elements");
    if (app_input_count(&job->manifest->app))
        text_add_string(
            out,
            job->with_inputs
                ? "inputs/          the input files, named by the hashes in the NDJSON\n"
                : "                 (the input files are not here: the NDJSON has their hashes)\n");
    text_add_string(
        out, "bundle/          the code that ran. Its manifest.json describes each parameter,\n"
             "                 field and file. \"lull test bundle --set NAME=VALUE\" runs a unit\n"
             "trust/           the project's public keys\n"
             "export.json      the facts above, for programs\n");
}

static void add_checks(const struct export_job *job, struct text *out)
{
    const struct trust *trust = &job->view.session.trust;
    const char *objection =
        trust_objection(trust, job->signer, &job->manifest->id, job->manifest->app.name);

    text_add_string(out, "\nTo check it\n\n    sha256sum -c " ARCHIVE_SUMS "\n");
    if (job->signer)
        text_add_string(out, "    minisign -V -p trust/signer.pub -m bundle/" MANIFEST_FILE "\n");
    if (trust->file)
        text_printf(out, "    minisign -V -p trust/root.pub -m trust/" TRUST_FILE "%s\n",
                    trust->file->has_successor ? " -x trust/" TRUST_FILE ".successor.minisig" : "");
    text_printf(out, "\nThe project's root key, to compare with a copy from elsewhere, is\n%s\n",
                minisign_format_public(&trust->root).text);
    if (objection)
        text_printf(out, "The project no longer trusted the bundle at the export: %s.\n",
                    objection);
    else if (job->signer == &trust->root)
        text_add_string(out, "That key signed the bundle.\n");
    else
        text_add_string(out, "It signed " TRUST_FILE
                             ", which names the bundle's signer as a publisher of the app.\n");
    text_add_string(
        out, "The manifest has the hashes of the bundle's other files. No signature covers the\n"
             "results: they are as the project's server gave them.\n");
}

bool export_write_readme(struct export_job *job, struct error *err)
{
    struct text content = {0};

    add_summary(job, &content);
    add_contents(job, &content);
    add_checks(job, &content);
    const bool ok = archive_write(&job->archive, "README.txt", &content, err);
    text_free(&content);
    return ok;
}
