#include "workunits/trust_sign_again.h"

#include <inttypes.h>

#include "common/log.h"
#include "workunits/bundle.h"
#include "workunits/trust_edit.h"

static bool fetch_part(struct session *session, const struct hash *id, const char *name,
                       int64_t most_bytes, struct text *text, struct error *err)
{
    const struct path path = path_printf("/bundles/%s/%s", hash_format(id).text, name);

    return http_fetch(session->http, (struct http_call){.path = path.text}, most_bytes, text, err);
}

static bool read_former_key(const struct arguments *arguments, const struct trust *trust,
                            struct public_key *key, struct error *err)
{
    const char *path = flag_value(arguments, "signed-by");

    if (!path)
        return error_set(err, ERR_USAGE,
                         "nothing is signed on the server's word alone: give the bundle's folder, "
                         "or the public key that signed it with --signed-by");
    return minisign_read_public(path, key, err) &&
           (!trust->file || !trust_file_revokes_key(trust->file, key) ||
            error_set(err, ERR_UNTRUSTED,
                      "the key %s is revoked, so its signature proves nothing: give a folder in "
                      "which you have built the bundle",
                      minisign_key_id(key->id).text));
}

static bool fetch_bundle(const struct arguments *arguments, struct session *session,
                         struct bundle *bundle, struct error *err)
{
    const char *word = arguments->operands[1];
    struct public_key former;
    struct hash id;

    if (!read_former_key(arguments, &session->trust, &former, err) ||
        !trust_find_bundle(session, word, &id, err) ||
        !fetch_part(session, &id, MANIFEST_FILE, MANIFEST_MAX_BYTES, &bundle->text, err) ||
        !fetch_part(session, &id, SIGNATURE_FILE, SIGNATURE_MAX_BYTES, &bundle->signature, err) ||
        !minisign_verify(&former, MANIFEST_FILE, &bundle->text, &bundle->signature, err) ||
        !manifest_parse(&bundle->text, &bundle->manifest, err))
        return false;
    return (hash_equal(&bundle->manifest->id, &id) &&
            (hash_parse(word, &id) || text_equal(word, bundle->manifest->app.name))) ||
           error_set(err, ERR_UNTRUSTED, "the server sent the manifest of another bundle, of %s",
                     bundle->manifest->app.name);
}

static bool send_signature(struct session *session, const struct bundle *bundle, struct error *err)
{
    json_t *body = json_pack("{ss ss sb}", "manifest", bundle->text.bytes, "signature",
                             bundle->signature.bytes, "only_signature", true),
           *reply = NULL;
    const bool ok =
        (body || error_set(err, ERR_INVALID, "the signature's comments are not UTF-8 text")) &&
        http_post(session->http, "/bundles", body, &reply, err);

    if (ok)
        log_line(json_has(reply, "signed_again")
                     ? "%s version %" PRId64 " (bundle %.12s) has its new signature."
                     : "Nothing changed: %s version %" PRId64 " (bundle %.12s) is well signed.",
                 json_string_at(reply, "app"), json_integer_at(reply, "version"),
                 json_string_at(reply, "bundle"));
    json_decref(reply);
    return ok;
}

bool trust_sign_again(const struct arguments *arguments, struct session *session, struct error *err)
{
    const char *word = arguments->operands[1], *key = flag_value(arguments, "key");
    const bool is_here = file_exists(path_join(word, MANIFEST_FILE).text);
    struct bundle bundle = {0};
    const bool ok = (is_here ? bundle_open(word, NULL, &bundle, err)
                             : flag_required(arguments, "key", &key, err) &&
                                   fetch_bundle(arguments, session, &bundle, err)) &&
                    (!key || bundle_sign(&bundle, key, err)) &&
                    bundle_check_trusted(&bundle, &session->trust, err) &&
                    send_signature(session, &bundle, err);

    bundle_close(&bundle);
    return ok;
}
