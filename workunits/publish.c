#include "workunits/publish.h"

#include <inttypes.h>

#include "common/log.h"
#include "workunits/commands.h"

/* The server checks too, but this saves uploading a bundle that no agent would run. */
static bool check_signed(struct session *session, const struct bundle *bundle, struct error *err)
{
    if (bundle->signature.size && !session_follow_trust(session, err))
        return false;
    session_print_warnings(session);
    return bundle_check_trusted(bundle, &session->trust, err);
}

static bool send_bundle(struct session *session, const struct bundle *bundle, json_t **reply,
                        struct error *err)
{
    const struct manifest *manifest = bundle->manifest;
    json_t *project;
    const bool reached = http_get(session->http, "/project", &project, err);

    json_decref(project);
    for (int i = 0; reached && i < manifest->file_count; i++)
        if (!session_upload(session, path_join(bundle->folder.text, manifest->files[i].name).text,
                            &manifest->files[i].ref, err))
            return false;
    json_t *body =
        json_pack("{ss ss}", "manifest", bundle->text.bytes, "signature", bundle->signature.bytes);
    const bool ok =
        reached &&
        (body || error_set(err, ERR_INVALID, "the signature's comments are not UTF-8 text")) &&
        http_post(session->http, "/bundles", json_incref(body), reply, err);
    json_decref(body);
    return ok;
}

bool publish_bundle(struct session *session, const struct bundle *bundle, json_t **reply,
                    struct error *err)
{
    return check_signed(session, bundle, err) && send_bundle(session, bundle, reply, err);
}

static void describe(const json_t *reply, bool as_json)
{
    const char *app = json_string_at(reply, "app");

    if (as_json)
        json_print(reply);
    log_line(json_is_true(json_object_get(reply, "changed")) ? "Published %s version %" PRId64
                                                               " (bundle %.12s)."
             : json_has(reply, "signed_again")
                 ? "Gave %s version %" PRId64 " (bundle %.12s) its new signature."
                 : "Nothing changed: %s is still version %" PRId64 " (bundle %.12s).",
             app, json_integer_at(reply, "version"), json_string_at(reply, "bundle"));
    log_line("Next: lull submit %s --name BATCH [--set NAME=VALUE]...", app);
}

static bool run(const struct arguments *arguments, struct error *err)
{
    const struct build_options options = {!flag_given(arguments, "no-gpu"),
                                          !flag_given(arguments, "no-cpu"), 0};
    const char *key = flag_value(arguments, "key");
    struct bundle bundle = {0};
    struct session session;
    json_t *reply = NULL;
    const bool ok = session_open(arguments, &session, err) &&
                    bundle_open(arguments->operands[0], &options, &bundle, err) &&
                    (!key || bundle_sign(&bundle, key, err)) &&
                    publish_bundle(&session, &bundle, &reply, err);

    if (ok)
        describe(reply, flag_given(arguments, "json"));
    json_decref(reply);
    bundle_close(&bundle);
    session_close(&session);
    return ok;
}

static const struct flag flags[] = {KEY_FLAG, NO_GPU_FLAG, NO_CPU_FLAG, JSON_FLAG, {0}};

const struct command publish_command = {
    "publish", "APP_OR_BUNDLE_DIR", 1, 1, "Make a bundle the next version of its app", flags, run};
