#include "server/api/trust.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/log.h"
#include "server/api/api.h"
#include "server/metrics.h"
#include "server/schedule/distrust.h"
#include "server/trust_watch.h"
#include "server/upkeep/rotation.h"

#define MOST_HANDOVERS 64

bool api_check_trusted(struct db *db, const struct bundle_row *bundle, struct error *err)
{
    char distrust[DISTRUST_BYTES];
    struct trust_row latest;

    if (!db_bundle_distrust(db, bundle->id, distrust, err) || !db_trust_latest(db, &latest, err))
        return false;
    if (distrust[0])
        return error_set(err, ERR_UNTRUSTED,
                         "%s version %" PRId64 " (bundle %s) may not run: %s. Publish the app "
                         "with a key that the trust file allows",
                         bundle->app, bundle->version, hash_brief(&bundle->sha256).text, distrust);
    return !latest.serial || clock_wall_ms() < latest.expires_ms ||
           error_set(err, ERR_UNTRUSTED,
                     "the trust file expired on %s, so agents run nothing: \"lull trust renew\" "
                     "renews it",
                     clock_format(latest.expires_ms).text);
}

bool api_check_trust_unchanged(struct db *db, int64_t serial, struct error *err)
{
    struct trust_row latest;

    return db_trust_latest(db, &latest, err) &&
           (latest.serial == serial ||
            error_set(err, ERR_BUSY, "the trust file has just changed; send that again"));
}

bool api_trust(struct request *request, struct error *err)
{
    const char *root = request_query(request, "root");
    struct signed_trust source = {0};
    struct trust_row latest;
    struct db *db;
    const bool ok = server_reader(request->server, &db, err) && db_trust_latest(db, &latest, err) &&
                    (!latest.serial || db_trust_for_root(db, root ? root : "", &source, err));

    if (ok) {
        json_t *reply =
            json_pack("{sI sI}", "serial", (json_int_t)latest.serial, "certificate_expires",
                      (json_int_t)metric_values[METRIC_CERTIFICATE_EXPIRY]);

        if (latest.serial)
            json_object_update_new(reply, signed_trust_to_json(&source));
        reply_json(request, 200, reply);
    }
    signed_trust_free(&source);
    return ok;
}

struct succession {
    struct trust before, after;
    struct trust steps[MOST_HANDOVERS + 1]; /* one for each file that is new here */
    int step_count;
};

static bool take_step(struct succession *succession, const json_t *json, struct error *err)
{
    struct signed_trust source = {0};
    bool ok = signed_trust_from_json(json, &source, err);

    if (ok && !trust_holds(&succession->after, &source) &&
        (ok = trust_advance(&succession->after, &source, err)))
        succession->steps[succession->step_count++] = trust_share(&succession->after);
    signed_trust_free(&source);
    return ok;
}

/* A server that has been put back may lack the hand-overs that lead to the file's key. */
static bool take_steps(struct succession *succession, const json_t *json, struct error *err)
{
    json_t *handovers = NULL, *handover;
    size_t i;

    succession->after = trust_share(&succession->before);
    if (json_has(json, "handovers") &&
        !json_get_array(json, "handovers", MOST_HANDOVERS, &handovers, err))
        return false;
    json_array_foreach(handovers, i, handover)
        if (!take_step(succession, handover, err))
            return error_prefix(err, "handovers[%zu]", i);
    return take_step(succession, json, err);
}

static bool check_usable(const struct server *server, const struct trust_file *file,
                         struct error *err)
{
    if (file->expires_ms <= clock_wall_ms())
        return error_set(err, ERR_INVALID,
                         "that trust file expired on %s, and this server's clock says %s",
                         clock_format(file->expires_ms).text, clock_format(clock_wall_ms()).text);
    return rotation_check_pins(server->folder, &server->config, file, err);
}

static bool store(struct schedule *schedule, void *context, struct error *err)
{
    const struct succession *succession = context;
    bool ok = api_check_trust_unchanged(schedule->db, trust_serial(&succession->before), err);

    for (int i = 0; ok && i < succession->step_count; i++)
        ok = db_trust_add(schedule->db, succession->steps[i].file, err);
    return ok && db_trust_judge_bundles(schedule->db, &succession->after, err) &&
           trust_review_batches(schedule, err);
}

static bool publish(struct server *server, struct succession *succession, struct error *err)
{
    const struct trust_file *file = succession->after.file;

    if (!check_usable(server, file, err) || !writer_run(server->writer, store, succession, err))
        return false;
    log_line("Took trust file %" PRId64 ", with the root key %s.", file->serial,
             minisign_key_id(file->root.id).text);
    trust_watch_take(server, file);
    return true;
}

bool api_trust_publish(struct request *request, struct error *err)
{
    struct succession succession = {0};
    struct db *db;
    const bool ok = server_reader(request->server, &db, err) &&
                    db_trust_load(db, &succession.before, err) &&
                    take_steps(&succession, request->json, err) &&
                    (!succession.step_count || publish(request->server, &succession, err));

    if (succession.step_count)
        api_note(request, "serial %" PRId64, trust_serial(&succession.after));
    if (ok)
        reply_json(request, succession.step_count ? 201 : 200,
                   json_pack("{sI sb}", "serial", (json_int_t)trust_serial(&succession.after),
                             "changed", succession.step_count > 0));
    for (int i = 0; i < succession.step_count; i++)
        trust_free(&succession.steps[i]);
    trust_free(&succession.before);
    trust_free(&succession.after);
    return ok;
}
