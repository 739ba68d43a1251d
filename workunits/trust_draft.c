#include "workunits/trust_draft.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "workunits/password.h"

bool trust_draft_make(const json_t *json, struct trust_file **draft, struct error *err)
{
    struct signed_trust source = {0};

    json_add_indented(&source.text, json);
    const bool ok = trust_file_parse(&source, draft, err);
    signed_trust_free(&source);
    return ok;
}

static bool read_signature(const char *folder, const char *name, struct text *signature,
                           struct error *err)
{
    const struct path path = path_join(folder, name);

    return !file_exists(path.text) ||
           file_read_text(path.text, SIGNATURE_MAX_BYTES, signature, err);
}

bool trust_draft_read(const char *folder, struct trust_file **draft, struct error *err)
{
    struct signed_trust source = {0};
    const bool ok =
        file_read(path_join(folder, TRUST_FILE).text, TRUST_MAX_BYTES, &source.text, err) &&
        read_signature(folder, TRUST_SIGNATURE_FILE, &source.signature, err) &&
        read_signature(folder, TRUST_SUCCESSOR_FILE, &source.successor_signature, err) &&
        (trust_file_parse(&source, draft, err) || error_prefix(err, "%s", folder));

    signed_trust_free(&source);
    return ok;
}

static bool write_part(const char *folder, const char *name, const struct text *text,
                       struct error *err)
{
    const struct path path = path_join(folder, name);

    if (text->size)
        return file_write(path.text, text->bytes, text->size, 0644, err);
    return !file_exists(path.text) || unlink(path.text) == 0 ||
           error_errno(err, "cannot remove %s", path.text);
}

bool trust_draft_write(const char *folder, const struct trust_file *draft, struct error *err)
{
    const struct signed_trust *source = &draft->source;

    return folder_make(folder, 0777, err) &&
           write_part(folder, TRUST_SIGNATURE_FILE, &source->signature, err) &&
           write_part(folder, TRUST_SUCCESSOR_FILE, &source->successor_signature, err) &&
           write_part(folder, TRUST_FILE, &source->text, err);
}

void trust_draft_describe(const struct trust_file *file, void (*print)(const char *format, ...))
{
    print("Trust file %" PRId64 ", until %s", file->serial, clock_format(file->expires_ms).text);
    if (file->has_successor)
        print("  former root key  %s", minisign_key_id(file->signer.id).text);
    print("  root key         %s  %s", minisign_key_id(file->root.id).text,
          minisign_format_public(&file->root).text);
    for (const struct publisher *publisher = file->publishers;
         publisher < file->publishers + file->publisher_count; publisher++) {
        print("  publisher        %s  %s  %s", minisign_key_id(publisher->key.id).text,
              minisign_format_public(&publisher->key).text, publisher->name);
        for (const char *const *app = publisher->apps; *app; app++)
            print("    may sign       %s", *app);
    }
    for (int i = 0; i < file->revoked_key_count; i++)
        print("  revoked key      %s", minisign_key_id(file->revoked_keys[i].id).text);
    for (int i = 0; i < file->revoked_bundle_count; i++)
        print("  revoked bundle   %s", hash_format(&file->revoked_bundles[i]).text);
    for (int i = 0; i < file->pins.count; i++)
        print("  TLS key          pin=%s", pin_format(&file->pins.hashes[i]).text);
}

static bool sign_with(const char *path, struct trust_file *draft, struct error *err)
{
    struct secret_key key;

    if (!minisign_read_secret(path, password_for_key, &key, err))
        return false;
    const struct public_key half = minisign_public_of(&key);
    struct text *signature = minisign_equal(&half, &draft->signer) ? &draft->source.signature
                             : minisign_equal(&half, &draft->root)
                                 ? &draft->source.successor_signature
                                 : NULL;
    if (signature) {
        text_clear(signature);
        minisign_sign(&key, &draft->source.text,
                      word_printf("lull trust file %" PRId64, draft->serial).text, signature);
    }
    explicit_bzero(&key, sizeof key);
    return signature ||
           error_set(err, ERR_UNTRUSTED,
                     "%s is the key %s, but a trust file is signed by the root key, %s", path,
                     minisign_key_id(half.id).text, minisign_key_id(draft->signer.id).text);
}

bool trust_draft_sign(const struct arguments *arguments, struct trust_file *draft,
                      struct error *err)
{
    trust_draft_describe(draft, log_line);
    for (int i = 0; i < arguments->flag_count; i++)
        if (text_equal(arguments->flags[i].flag->name, "key") &&
            !sign_with(arguments->flags[i].value, draft, err))
            return false;
    return true;
}

const struct public_key *trust_draft_awaits(const struct trust_file *draft)
{
    const struct signed_trust *source = &draft->source;
    struct error unused;

    if (!minisign_verify(&draft->signer, "", &source->text, &source->signature, &unused))
        return &draft->signer;
    return !draft->has_successor || minisign_verify(&draft->root, "", &source->text,
                                                    &source->successor_signature, &unused)
               ? NULL
               : &draft->root;
}

struct search {
    const char *folder;
    int64_t after_serial, before_serial;
    struct trust_file *earliest;
};

static void consider_kept(void *context, const char *name)
{
    struct search *search = context;
    struct signed_trust source = {0};
    struct trust_file *file = NULL;
    struct error unused;

    if (trust_read_kept(path_join(search->folder, name).text, &source, &unused) &&
        trust_file_parse(&source, &file, &unused) && file->has_successor &&
        file->serial > search->after_serial &&
        file->serial < (search->earliest ? search->earliest->serial : search->before_serial)) {
        trust_file_release(search->earliest);
        search->earliest = file;
    } else {
        trust_file_release(file);
    }
    signed_trust_free(&source);
}

/* Those that this machine has seen, and that a server which was put back has lost. */
static json_t *missing_handovers(const struct session *session, int64_t before_serial)
{
    struct search search = {session->trust_folder.text, session->news.serial, before_serial, NULL};
    json_t *handovers = json_array();

    while (search.folder[0]) {
        folder_each(search.folder, consider_kept, &search);
        if (!search.earliest)
            break;
        json_array_append_new(handovers, signed_trust_to_json(&search.earliest->source));
        search.after_serial = search.earliest->serial;
        trust_file_release(search.earliest);
        search.earliest = NULL;
    }
    return handovers;
}

static bool post(struct session *session, const struct trust_file *draft, struct error *err)
{
    json_t *body = signed_trust_to_json(&draft->source), *reply = NULL;

    if (!body)
        return error_set(err, ERR_INVALID, "a signature's comments are not UTF-8 text");
    json_object_set_new(body, "handovers", missing_handovers(session, draft->serial));
    const bool ok = http_post(session->http, "/trust", body, &reply, err);
    json_decref(reply);
    return ok;
}

bool trust_draft_send(struct session *session, const struct trust_file *draft, struct error *err)
{
    struct trust next = trust_share(&session->trust);
    struct error problem;
    const bool ok =
        (trust_holds(&next, &draft->source) || trust_advance(&next, &draft->source, err)) &&
        post(session, draft, err);

    if (!ok) {
        trust_free(&next);
        return false;
    }
    trust_free(&session->trust);
    session->trust = next;
    if (session->trust_folder.text[0] && !trust_keep(session->trust_folder.text, &next, &problem))
        log_line("Warning: %s.", problem.message);
    return true;
}
