#include "common/trust.h"

#include <inttypes.h>
#include <string.h>

#include "common/program.h"

#include "common/clock.h"

struct trust trust_from_link(const struct link *link)
{
    return (struct trust){link->root, link->serial, NULL};
}

struct trust trust_share(const struct trust *trust)
{
    if (trust->file)
        trust->file->users++;
    return *trust;
}

void trust_free(struct trust *trust)
{
    trust_file_release(trust->file);
    trust->file = NULL;
}

int64_t trust_serial(const struct trust *trust)
{
    return trust->file ? trust->file->serial : 0;
}

bool trust_holds(const struct trust *trust, const struct signed_trust *source)
{
    return trust->file && text_equal(trust->file->source.text.bytes, text_string(&source->text));
}

static bool check_successor(const struct trust_file *file, struct error *err)
{
    const struct signed_trust *source = &file->source;

    if (!source->successor_signature.size)
        return error_set(err, ERR_UNTRUSTED, TRUST_FILE " lacks the signature of its successor, %s",
                         minisign_key_id(file->root.id).text);
    return minisign_verify(&file->root, TRUST_FILE, &source->text, &source->successor_signature,
                           err) ||
           error_prefix(err, "the successor's signature");
}

static bool check_next(const struct trust *trust, const struct trust_file *file, bool is_successor,
                       struct error *err)
{
    const int64_t least = GREATER(trust->least_serial, trust_serial(trust) + 1);

    if (is_successor ? !file->has_successor || !minisign_equal(&file->root, &trust->root)
                     : !minisign_equal(&file->signer, &trust->root))
        return error_set(err, ERR_UNTRUSTED, TRUST_FILE " is for the root key %s, not for %s",
                         minisign_key_id(file->signer.id).text,
                         minisign_key_id(trust->root.id).text);
    if (file->has_successor && !is_successor && !check_successor(file, err))
        return false;
    return file->serial >= least ||
           error_set(err, ERR_CONFLICT,
                     TRUST_FILE " has the serial %" PRId64 ", but only %" PRId64
                                " or later will do: a serial never goes back",
                     file->serial, least);
}

bool trust_advance(struct trust *trust, const struct signed_trust *offered, struct error *err)
{
    /* Whoever joined just after a hand-over knows only the new key. */
    const bool is_successor =
        !trust->file && minisign_names(&offered->successor_signature, &trust->root);
    struct trust_file *file;

    if (!minisign_verify(&trust->root, TRUST_FILE, &offered->text,
                         is_successor ? &offered->successor_signature : &offered->signature, err) ||
        !trust_file_parse(offered, &file, err))
        return false;
    if (!check_next(trust, file, is_successor, err)) {
        trust_file_release(file);
        return false;
    }
    trust_file_release(trust->file);
    trust->file = file;
    trust->root = file->root;
    return true;
}

bool trust_check_current(const struct trust *trust, int64_t wall_ms, struct error *err)
{
    if (trust_serial(trust) < trust->least_serial)
        return error_set(err, ERR_UNTRUSTED,
                         "the link asks for trust file %" PRId64
                         " or later, which the server has not given",
                         trust->least_serial);
    return !trust->file || wall_ms < trust->file->expires_ms ||
           error_set(err, ERR_UNTRUSTED,
                     "the project's trust file expired on %s, so nothing runs until the project "
                     "renews it. This machine's clock says %s: if that is wrong, set it",
                     clock_format(trust->file->expires_ms).text, clock_format(wall_ms).text);
}

const struct public_key *trust_find_signer(const struct trust *trust, const struct text *signature)
{
    const struct trust_file *file = trust->file;
    unsigned char id[sizeof trust->root.id];

    if (!minisign_signer_id(signature, id))
        return NULL;
    if (memcmp(id, trust->root.id, sizeof id) == 0)
        return &trust->root;
    for (int i = 0; file && i < file->publisher_count; i++)
        if (memcmp(id, file->publishers[i].key.id, sizeof id) == 0)
            return &file->publishers[i].key;
    for (int i = 0; file && i < file->revoked_key_count; i++)
        if (memcmp(id, file->revoked_keys[i].id, sizeof id) == 0)
            return &file->revoked_keys[i];
    return NULL;
}

const char *trust_objection(const struct trust *trust, const struct public_key *signer,
                            const struct hash *id, const char *app)
{
    const struct trust_file *file = trust->file;

    if (file && trust_file_revokes_bundle(file, id))
        return "it is revoked";
    if (signer && minisign_equal(signer, &trust->root))
        return NULL;
    if (file && signer && trust_file_revokes_key(file, signer))
        return "the key that signed it is revoked";
    for (int i = 0; file && signer && i < file->publisher_count; i++)
        if (minisign_equal(signer, &file->publishers[i].key))
            return names_find(file->publishers[i].apps, app) >= 0
                       ? NULL
                       : "the key that signed it may not sign that app";
    return "the key that signed it has been removed";
}

static bool verify_signer(const struct trust *trust, const struct public_key *signer,
                          const struct text *text, const struct text *signature, struct error *err)
{
    /* Against the root, this says whether an unknown signature is damaged or another key's. */
    if (!minisign_verify(signer ? signer : &trust->root, MANIFEST_FILE, text, signature, err))
        return false;
    return !signer || !trust->file || !trust_file_revokes_key(trust->file, signer) ||
           error_set(err, ERR_UNTRUSTED, MANIFEST_FILE " is signed by the key %s, which is revoked",
                     minisign_key_id(signer->id).text);
}

bool trust_admit_bundle(const struct trust *trust, int64_t wall_ms, const struct text *text,
                        const struct text *signature, struct manifest **manifest, struct error *err)
{
    const struct public_key *signer = trust_find_signer(trust, signature);

    *manifest = NULL;
    if (!trust_check_current(trust, wall_ms, err) ||
        !verify_signer(trust, signer, text, signature, err))
        return false;
    if (!manifest_parse(text, manifest, err))
        return error_prefix(err, MANIFEST_FILE);
    const char *app = (*manifest)->app.name;
    const char *objection = trust_objection(trust, signer, &(*manifest)->id, app);
    /* Kernels of that name would be no run, and could go to every volunteer. */
    if (!objection && signer != &trust->root && !(*manifest)->program &&
        text_equal(app, PROGRAM_RUN_APP))
        objection = "a publisher's key may sign only programs under that name";
    if (!objection)
        return true;
    error_record(err, ERR_UNTRUSTED, "this bundle of %s may not run: %s", app, objection);
    manifest_free(*manifest);
    *manifest = NULL;
    return false;
}

struct pins trust_pins(const struct trust *trust, const struct link *link)
{
    struct pins pins = {0};

    if (!link->has_pin)
        return pins;
    if (trust->file)
        pins = trust->file->pins;
    if ((!pins.count || trust_serial(trust) <= link->serial) && !pins_have(&pins, &link->pin))
        pins.hashes[pins.count++] = link->pin;
    return pins;
}

struct link trust_renew_link(const struct trust *trust, const struct link *link)
{
    const struct pins pins = trust_pins(trust, link);
    struct link renewed = *link;

    renewed.root = trust->root;
    renewed.serial = GREATER(trust_serial(trust), link->serial);
    if (pins.count && !pins_have(&pins, &link->pin))
        renewed.pin = pins.hashes[0];
    return renewed;
}

bool trust_warns_of(const char *what, int64_t expires_ms, int64_t wall_ms, struct error *warning)
{
    const int64_t left_ms = expires_ms - wall_ms;

    if (!expires_ms || left_ms > EXPIRY_WARNING_MS)
        return false;
    if (left_ms <= 0)
        error_record(warning, ERR_GONE, "%s expired on %s", what, clock_format(expires_ms).text);
    else
        error_record(warning, ERR_NONE, "%s expires on %s, within %s", what,
                     clock_format(expires_ms).text,
                     word_count((left_ms + DAY_MS - 1) / DAY_MS, "day").text);
    return true;
}
