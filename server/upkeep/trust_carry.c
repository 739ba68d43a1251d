#include "server/upkeep/trust_carry.h"

#include "db/bundles.h"
#include "db/upkeep.h"

static bool carry_files(struct db *from, struct db *to, struct trust *trust, struct error *err)
{
    struct signed_trust source = {0};
    bool ok = true;

    while (ok && db_trust_after(from, trust_serial(trust), &source, err))
        ok = trust_advance(trust, &source, err) && db_trust_add(to, trust->file, err) &&
             db_trust_judge_bundles(to, trust, err);
    signed_trust_free(&source);
    return ok && err->code == ERR_NOT_FOUND;
}

static bool is_trusted(const struct trust *trust, const struct signed_bundle *bundle)
{
    struct manifest *manifest;
    struct error unused;
    /* The time is one at which nothing has expired, since that is no bundle's fault. */
    const bool ok =
        trust_admit_bundle(trust, 0, &bundle->manifest, &bundle->signature, &manifest, &unused) &&
        hash_equal(&manifest->id, &bundle->sha256);

    manifest_free(manifest);
    return ok;
}

static bool carry_signatures(struct db *from, struct db *to, const struct trust *trust,
                             struct error *err)
{
    struct signed_bundle bundle = {0};
    bool found, ok = true;

    while (ok && (ok = db_bundle_next(from, &bundle, &found, err)) && found)
        ok = !is_trusted(trust, &bundle) ||
             db_bundle_sign_again(to, &bundle.sha256, &bundle.signature, err);
    text_free(&bundle.manifest);
    text_free(&bundle.signature);
    return ok;
}

bool trust_carry(struct db *from, struct db *to, struct error *err)
{
    struct trust trust;
    const bool ok = db_trust_load(to, &trust, err) && carry_files(from, to, &trust, err) &&
                    (!trust.file || carry_signatures(from, to, &trust, err));

    trust_free(&trust);
    return ok;
}
