/* `lull-server check`. It changes nothing, and a running server goes on meanwhile. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/outputs.h"
#include "db/bundles.h"
#include "db/tasks.h"
#include "db/trust.h"
#include "db/upkeep.h"
#include "server/commands.h"
#include "server/http/certificate.h"
#include "server/owner.h"
#include "server/schedule/catalog.h"
#include "server/upkeep/rotation.h"
#include "server/upkeep/stored.h"

/* Of each kind. The rest are counted. */
#define MOST_SHOWN 100

struct check {
    const char *folder;
    struct config config;
    struct db *db;
    struct store *store;
    struct path scratch; /* holds a migrated copy, if the database has an older format */
    json_t *faults;      /* NULL if they are printed as they are found */
    json_t *warnings;
    const char *kind; /* of the faults that are being looked for */
    int64_t kind_count, fault_count;
    int64_t bundle_count, file_count, file_bytes;
};

static void note_fault(void *context, const char *detail)
{
    struct check *check = context;

    check->fault_count++;
    if (++check->kind_count > MOST_SHOWN)
        return;
    if (check->faults)
        json_array_append_new(check->faults, json_pack("{ss so}", "kind", check->kind, "detail",
                                                       json_printable(detail)));
    else
        command_print("%s: %s", check->kind, detail);
}

static void note_expiry(struct check *check, const char *what, int64_t expires_ms)
{
    struct error warning;

    if (!trust_warns_of(what, expires_ms, clock_wall_ms(), &warning))
        return;
    log_line("Warning: %s.", warning.message);
    json_array_append_new(check->warnings, json_printable(warning.message));
}

/* As an agent with the project's first link would. */
static bool check_trust(struct check *check, struct error *err)
{
    struct signed_trust source = {0};
    struct project_row project;

    if (!db_project_get(check->db, &project, err))
        return false;
    struct trust trust = {.root = project.root};
    bool ok = true;
    while (ok && db_trust_after(check->db, trust_serial(&trust), &source, err))
        ok = trust_advance(&trust, &source, err) ||
             error_prefix(err, "the file after serial %" PRId64, trust_serial(&trust));
    ok = ok && err->code == ERR_NOT_FOUND;
    if (ok && trust.file) {
        note_expiry(check, "the trust file", trust.file->expires_ms);
        ok = rotation_check_pins(check->folder, &check->config, trust.file, err);
    }
    signed_trust_free(&source);
    trust_free(&trust);
    return ok;
}

static bool check_certificate(struct check *check, struct error *err)
{
    struct certificate certificate = {0};
    const bool ok =
        !check->config.tls ||
        certificate_read(config_path(check->folder, check->config.tls_certificate).text,
                         config_path(check->folder, check->config.tls_key).text, &certificate, err);

    if (ok && check->config.tls)
        note_expiry(check, "the TLS certificate", certificate_expiry_ms(&certificate));
    certificate_free(&certificate);
    return ok;
}

static bool check_database(struct check *check, struct error *err)
{
    return db_check_integrity(check->db, note_fault, check, err) &&
           db_check_schema(check->db, note_fault, check, err);
}

static bool check_references(struct check *check, struct error *err)
{
    return db_check_references(check->db, note_fault, check, err);
}

static bool check_invariants(struct check *check, struct error *err)
{
    const bool ok =
        db_begin_reading(check->db, err) && db_check_invariants(check->db, note_fault, check, err);

    db_rollback(check->db);
    return ok;
}

static bool check_result(struct db *db, const struct app *app, const struct stored_result *result,
                         struct error *err)
{
    struct output outputs[APP_MAX_OUTPUTS];
    struct hash uploaded;

    if (!outputs_unpack(app, result->outputs.bytes, result->outputs.size, outputs, err))
        return false;
    for (int i = 0; i < app->output_count; i++) {
        const char *name = app->buffers[app->outputs[i]].name;

        if (!outputs[i].bytes && !(db_task_file_get(db, result->task_id, name, &uploaded, err) &&
                                   hash_equal(&uploaded, &outputs[i].sha256)))
            return error_set(err, ERR_INVALID, "its output %s is not among its files", name);
    }
    return true;
}

static bool check_results(struct check *check, struct error *err)
{
    struct catalog *catalog = catalog_new();
    const struct manifest *manifest = NULL;
    struct stored_result result = {0};
    struct batch_row batch = {0};
    bool found, ok = db_begin_reading(check->db, err);

    while (ok && (ok = db_result_next(check->db, &result, &found, err)) && found) {
        if (!manifest || UNIT_BATCH(result.unit_id) != batch.id)
            ok = catalog_of_unit(catalog, check->db, result.unit_id, &batch, &manifest, err);
        if (ok && !check_result(check->db, &manifest->app, &result, err)) {
            error_record_prefix(err, "unit %" PRId64 " of batch %s", UNIT_NUMBER(result.unit_id),
                                batch.name);
            note_fault(check, err->message);
        }
    }
    db_rollback(check->db);
    text_free(&result.outputs);
    catalog_free(catalog);
    return ok;
}

static bool check_bundle_files(struct db *db, int64_t id, const struct manifest *manifest,
                               struct error *err)
{
    for (const struct bundle_file *file = manifest->files;
         file < manifest->files + manifest->file_count; file++) {
        bool has_file;

        if (!db_bundle_has_file(db, id, &file->ref, &has_file, err))
            return false;
        if (!has_file)
            return error_set(err, ERR_INVALID, "its %s is not among the project's files",
                             file->name);
    }
    return true;
}

/* A bundle may well be distrusted, and then the key that signed it may no longer be known. */
static bool check_signature(struct db *db, const struct trust *trust,
                            const struct signed_bundle *bundle, struct error *err)
{
    const struct public_key *signer = trust_find_signer(trust, &bundle->signature);
    const char *objection = trust_objection(trust, signer, &bundle->sha256, bundle->app);
    char distrust[DISTRUST_BYTES];

    if (!db_bundle_distrust(db, bundle->id, distrust, err) ||
        ((signer || !distrust[0]) && !minisign_verify(signer ? signer : &trust->root, MANIFEST_FILE,
                                                      &bundle->manifest, &bundle->signature, err)))
        return false;
    return !objection == !distrust[0] ||
           error_set(err, ERR_INVALID, "it is marked as %s, but %s",
                     distrust[0] ? "distrusted" : "trusted",
                     objection ? objection : "the trust file allows it");
}

static bool check_bundle(struct db *db, const struct trust *trust,
                         const struct signed_bundle *bundle, struct error *err)
{
    struct manifest *manifest = NULL;
    const bool ok = check_signature(db, trust, bundle, err) &&
                    manifest_parse(&bundle->manifest, &manifest, err) &&
                    ((hash_equal(&manifest->id, &bundle->sha256) &&
                      text_equal(manifest->app.name, bundle->app)) ||
                     error_set(err, ERR_INVALID, "its manifest is another bundle's")) &&
                    check_bundle_files(db, bundle->id, manifest, err);

    manifest_free(manifest);
    return ok || error_prefix(err, "%s version %" PRId64, bundle->app, bundle->version);
}

static bool check_bundles(struct check *check, struct error *err)
{
    struct signed_bundle bundle = {0};
    struct trust trust = {0};
    bool found, ok = db_begin_reading(check->db, err) && db_trust_load(check->db, &trust, err);

    while (ok && (ok = db_bundle_next(check->db, &bundle, &found, err)) && found) {
        check->bundle_count++;
        if (!check_bundle(check->db, &trust, &bundle, err))
            note_fault(check, err->message);
    }
    db_rollback(check->db);
    trust_free(&trust);
    text_free(&bundle.manifest);
    text_free(&bundle.signature);
    return ok;
}

static bool check_file(void *context, const struct file_ref *file, struct error *err)
{
    struct check *check = context;

    if (!stored_verify(check->store, file, err)) {
        if (!stored_is_lost(err) && err->code != ERR_SYSTEM)
            return error_prefix(err, "the rest of the files were not checked");
        note_fault(check, err->message);
    }
    check->file_count++;
    check->file_bytes += file->size_bytes;
    return true;
}

static bool check_files(struct check *check, struct error *err)
{
    const bool ok = store_open(check->folder, &check->config, &check->store, err) &&
                    stored_each(check->db, check_file, check, err);

    store_close(check->store);
    return ok;
}

/* A step that cannot finish has found a fault too. */
static const struct examination {
    const char *kind;
    bool (*run)(struct check *check, struct error *err);
} steps[] = {
    {"database", check_database},       {"reference", check_references},
    {"invariant", check_invariants},    {"bundle", check_bundles},
    {"result", check_results},          {"file", check_files},
    {"certificate", check_certificate}, {"trust", check_trust},
};

static void run_steps(struct check *check)
{
    struct error fault;

    for (const struct examination *step = steps; step < steps + COUNT_OF(steps); step++) {
        check->kind = step->kind;
        check->kind_count = 0;
        if (!step->run(check, &fault))
            note_fault(check, fault.message);
        if (!check->faults && check->kind_count > MOST_SHOWN)
            command_print("%s: and %" PRId64 " more", step->kind, check->kind_count - MOST_SHOWN);
    }
}

/* The rules are written for the current format, and an older server may still be using this. */
static bool migrate_a_copy(struct check *check, struct error *err)
{
    struct path scratch;

    if (!folder_make_temporary(&scratch, err))
        return false;
    check->scratch = scratch;
    const struct path copy = path_join(scratch.text, DATABASE_FILE);
    if (!db_snapshot(check->db, copy.text, err))
        return error_recode(err, ERR_SYSTEM);
    db_close(check->db);
    return db_open(copy.text, DB_WRITE, &check->db, err);
}

static bool examine(struct check *check, struct error *err)
{
    bool is_current;

    if (db_open_unchanged(path_join(check->folder, DATABASE_FILE).text, &check->db, &is_current,
                          err) &&
        (is_current || migrate_a_copy(check, err))) {
        run_steps(check);
        return true;
    }
    if (err->code != ERR_STORE)
        return false;
    check->kind = "database";
    note_fault(check, err->message);
    return true;
}

static bool conclude(const struct check *check, struct error *err)
{
    if (check->faults) {
        json_t *json =
            json_pack("{sb sI sO sI sI sI}", "ok", !check->fault_count, "fault_count",
                      (json_int_t)check->fault_count, "faults", check->faults, "bundles",
                      (json_int_t)check->bundle_count, "files", (json_int_t)check->file_count,
                      "file_bytes", (json_int_t)check->file_bytes);

        if (json_array_size(check->warnings))
            json_object_set(json, "warnings", check->warnings);
        json_print(json);
        json_decref(json);
    }
    if (check->fault_count)
        return error_set(err, ERR_INVALID, "%s has %s", check->folder,
                         word_count(check->fault_count, "fault").text);
    log_line("%s is sound: its database, %s and %s (%s).", check->folder,
             word_count(check->bundle_count, "bundle").text,
             word_count(check->file_count, "file").text, word_bytes(check->file_bytes).text);
    return true;
}

static bool run(const struct arguments *arguments, struct error *err)
{
    struct check check = {arguments->operands[0],
                          .faults = flag_given(arguments, "json") ? json_array() : NULL,
                          .warnings = json_array()};
    int lock = -1;

    umask(0077);
    const bool ok = owner_act_as(check.folder, err) &&
                    config_read(check.folder, &check.config, err) &&
                    store_lock_shared(check.folder, &lock, err) && examine(&check, err) &&
                    conclude(&check, err);
    db_close(check.db);
    if (check.scratch.text[0])
        folder_remove(check.scratch.text);
    file_close(&lock);
    json_decref(check.faults);
    json_decref(check.warnings);
    return ok;
}

static const struct flag flags[] = {
    {"json", NULL, "print JSON", false},
    {0},
};

const struct command check_command = {
    "check", "DIR", 1, 1, "Look for damage in a project's database and files, running or not",
    flags,   run};
