/* An export's results, failures and provenance, and the files that its results name. The NDJSON
 * comes first, and all the rest keeps to its units, so the parts agree even if the batch runs on.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/text_cell.h"
#include "common/transfer.h"
#include "workunits/export.h"
#include "workunits/listing.h"
#include "workunits/output_folder.h"

/* The results, or the failures. */
struct table {
    struct export_job *job;
    const char *name;
    bool is_feed;
    FILE *rows, *csv;
    struct unit_set units;
    int64_t count;
};

static struct listing listing_of(const struct table *table)
{
    struct batch_view *view = &table->job->view;

    return (struct listing){&view->session, view->name, table->is_feed ? FAILURES_QUERY : NULL,
                            table->is_feed, .bar = &view->bar};
}

static bool count_row(void *context, const json_t *row, struct error *err)
{
    struct table *table = context;

    table->count++;
    return unit_set_add_row(&table->units, row, &(int64_t){0}, err);
}

static bool write_ndjson(struct table *table, struct error *err)
{
    const struct word name = word_printf("%s.ndjson", table->name);
    struct export_job *job = table->job;
    struct listing listing = listing_of(table);
    const bool ok =
        archive_create(&job->archive, name.text, &table->rows, err) &&
        listing_save(&listing, table->rows, name.text, table->is_feed ? 0 : job->view.total, err) &&
        listing_each_saved(table->rows, count_row, table, err) &&
        archive_commit(&job->archive, name.text, table->rows, err);

    listing_close(&listing);
    return ok;
}

static bool write_csv_row(void *context, const struct listing *listing, struct error *err)
{
    const struct table *table = context;

    if (!table->is_feed)
        listing_show_progress(listing, table->job->view.total);
    return (!listing->is_header && !unit_set_has(&table->units, listing_unit(listing))) ||
           fwrite(listing->row.bytes, listing->row.size, 1, table->csv) == 1 ||
           error_errno(err, "cannot write %s.csv", table->name);
}

static bool write_csv(struct table *table, struct error *err)
{
    const struct word name = word_printf("%s.csv", table->name);
    struct archive *archive = &table->job->archive;
    struct listing listing = listing_of(table);

    listing.is_csv = true;
    listing.take = write_csv_row;
    listing.context = table;
    const bool ok = archive_create(archive, name.text, &table->csv, err) &&
                    listing_read(&listing, err) &&
                    archive_commit(archive, name.text, table->csv, err);
    progress_end(listing.bar);
    listing_close(&listing);
    return ok;
}

static void free_table(struct table *table)
{
    if (table->rows)
        fclose(table->rows);
    if (table->csv)
        fclose(table->csv);
    free(table->units.bits);
}

static const char *const validation_fields[] = {"method", "comparison", "quorum",
                                                "agreed", "disagreed",  NULL};
static const char *const device_fields[] = {"account", "device", "model", "arch", "driver", NULL};

/* With no object, it adds the fields' names. */
static void add_cells(struct text *out, const json_t *object, const char *const *fields)
{
    for (; *fields; fields++) {
        const json_t *value = json_object_get(object, *fields);

        text_printf(out, ",%s", object ? "" : *fields);
        if (json_is_integer(value))
            text_add_integer(out, json_integer_value(value));
        else if (json_is_string(value))
            text_cell_add_csv(out, json_string_value(value));
    }
}

/* With no row, it writes the header. */
static void write_provenance_line(FILE *file, const json_t *row, const json_t *device)
{
    struct text line = {0};

    if (row)
        text_add_integer(&line, json_integer_at(row, "unit"));
    else
        text_add_string(&line, "unit");
    add_cells(&line, json_object_get(row, "validation"), validation_fields);
    add_cells(&line, device, device_fields);
    fprintf(file, "%s\n", line.bytes);
    text_free(&line);
}

static bool write_provenance_rows(void *file, const json_t *row, struct error *err)
{
    json_t *device;
    size_t i;

    json_array_foreach(json_object_get(json_object_get(row, "validation"), "devices"), i, device)
        write_provenance_line(file, row, device);
    return !ferror(file) || error_errno(err, "cannot write provenance.csv");
}

static bool write_provenance(struct archive *archive, FILE *rows, struct error *err)
{
    FILE *file;

    if (!archive_create(archive, "provenance.csv", &file, err))
        return false;
    write_provenance_line(file, NULL, NULL);
    const bool ok = listing_each_saved(rows, write_provenance_rows, file, err) &&
                    archive_commit(archive, "provenance.csv", file, err);
    fclose(file);
    return ok;
}

static bool list_output(void *archive, const char *name, const struct hash *sha256,
                        struct error *err)
{
    return archive_list(archive, path_join("files", name).text, sha256, err);
}

/* What an earlier export to this folder fetched: of a result since withdrawn, or in the other form.
 */
static void remove_if_output(void *job, const char *path)
{
    const char *name = strrchr(path, '/') + 1;

    if (app_find_buffer(&((struct export_job *)job)->manifest->app,
                        word_printf("%.*s", (int)strcspn(name, "."), name).text) < 0)
        return;
    unlink(path);
    rmdir(path_parent(path).text);
}

static bool write_outputs(struct export_job *job, FILE *rows, struct error *err)
{
    const struct path path = path_join(job->archive.folder, "files");
    struct output_folder folder = {&job->view, path.text, job->as_npy ? &job->manifest->app : NULL,
                                   list_output, .context = &job->archive};
    const bool ok = output_folder_fetch(&folder, rows, err);

    if (ok)
        output_folder_each_stray(&folder, remove_if_output, job);
    job->file_count = folder.file_count;
    job->size_bytes = folder.size_bytes;
    output_folder_free(&folder);
    return ok;
}

struct inputs {
    json_t *files; /* by hash, since units often share one */
    int64_t size_bytes;
};

static bool collect_inputs(void *context, const json_t *row, struct error *err)
{
    struct inputs *inputs = context;
    struct file_ref ref;
    const char *name;
    json_t *file;

    json_object_foreach(json_object_get(row, "inputs"), name, file) {
        if (!json_to_file_ref(file, &ref, err))
            return false;
        if (json_has(inputs->files, hash_format(&ref.sha256).text))
            continue;
        json_object_set_new(inputs->files, hash_format(&ref.sha256).text,
                            json_integer(ref.size_bytes));
        inputs->size_bytes += ref.size_bytes;
    }
    return true;
}

static bool write_input(struct export_job *job, const struct file_ref *ref, struct meter *meter,
                        struct error *err)
{
    const struct word hash = hash_format(&ref->sha256);
    const struct path name = path_join("inputs", hash.text),
                      target = path_join(job->archive.folder, name.text);
    const struct text no_head = {0};

    if (transfer_check(target.text, name.text, &no_head, ref, err))
        meter_spare(meter, ref->size_bytes);
    else if (!folder_make(path_parent(target.text).text, 0777, err) ||
             !session_download_metered(job->view.session.http, path_join("/files", hash.text).text,
                                       &no_head, ref, target.text, meter, err))
        return error_prefix(err, "cannot fetch the input %s", hash_brief(&ref->sha256).text);
    return archive_list(&job->archive, name.text, &ref->sha256, err);
}

static bool write_inputs(struct export_job *job, FILE *results, FILE *failures, struct error *err)
{
    struct inputs inputs = {.files = json_object()};
    bool ok = listing_each_saved(results, collect_inputs, &inputs, err) &&
              listing_each_saved(failures, collect_inputs, &inputs, err);
    struct meter meter = {"downloading inputs", .total_bytes = inputs.size_bytes};
    const char *hash;
    json_t *size;

    json_object_foreach(inputs.files, hash, size) {
        struct file_ref ref = {.size_bytes = json_integer_value(size)};

        ok = ok && hash_parse(hash, &ref.sha256) && write_input(job, &ref, &meter, err);
    }
    progress_clear(&meter.bar);
    json_decref(inputs.files);
    return ok;
}

bool export_write_tables(struct export_job *job, struct error *err)
{
    struct table results = {job, "results", .is_feed = false},
                 failures = {job, "failures", .is_feed = true};
    const bool ok = write_ndjson(&results, err) && write_ndjson(&failures, err) &&
                    write_csv(&results, err) && write_csv(&failures, err) &&
                    write_provenance(&job->archive, results.rows, err) &&
                    write_outputs(job, results.rows, err) &&
                    (!job->with_inputs || write_inputs(job, results.rows, failures.rows, err));

    job->result_count = results.count;
    job->failure_count = failures.count;
    free_table(&results);
    free_table(&failures);
    return ok;
}
