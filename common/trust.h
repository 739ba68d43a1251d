/* Whom a project's root key trusts, and so whether a bundle may run. Nothing here does I/O or reads
 * a clock. */
#pragma once

#include "common/link.h"
#include "common/manifest.h"
#include "common/trust_file.h"

#define DAY_MS INT64_C(86400000)
/* Operators hear this long before anything expires. */
#define EXPIRY_WARNING_MS (60 * DAY_MS)

/* What one party knows. Its holder calls trust_free. */
struct trust {
    struct public_key root;
    int64_t least_serial;
    struct trust_file *file; /* NULL until one has been accepted */
};

struct trust trust_from_link(const struct link *link);
/* A copy, which is cheap. */
struct trust trust_share(const struct trust *trust);
void trust_free(struct trust *trust);
/* 0 if it has no file. */
int64_t trust_serial(const struct trust *trust);
/* Whether that is the very file that it has. */
bool trust_holds(const struct trust *trust, const struct signed_trust *source);

/* Takes a later file that the root key has signed, and parses none that it has not. One that names
 * a successor needs that key's signature too. An expired one is taken, since it may revoke or hand
 * over. ERR_CONFLICT means that it is sound, but not later. A failure changes nothing. */
bool trust_advance(struct trust *trust, const struct signed_trust *offered, struct error *err);

/* Whether anything may run: the file is no older than the link, and has not expired. */
bool trust_check_current(const struct trust *trust, int64_t wall_ms, struct error *err);
/* The root's, a publisher's or a revoked key, if the signature names one; otherwise NULL. */
const struct public_key *trust_find_signer(const struct trust *trust, const struct text *signature);
/* NULL if a bundle that `signer` signed may run, or else a phrase such as "it is revoked". A NULL
 * signer is one that trust_find_signer did not find. */
const char *trust_objection(const struct trust *trust, const struct public_key *signer,
                            const struct hash *id, const char *app);
/* The whole decision. The manifest is parsed only once a trusted key is seen to have signed it. */
bool trust_admit_bundle(const struct trust *trust, int64_t wall_ms, const struct text *text,
                        const struct text *signature, struct manifest **manifest,
                        struct error *err);

/* The TLS keys that the server may have; none if the link leaves that to the authorities. A file
 * that has pins, and is later than the link, retires the link's. */
struct pins trust_pins(const struct trust *trust, const struct link *link);
/* The link as it would be given out today. */
struct link trust_renew_link(const struct trust *trust, const struct link *link);
/* Whether it is time to warn. If so, `warning` is as "the trust file expires on ..., in 9 days". */
bool trust_warns_of(const char *what, int64_t expires_ms, int64_t wall_ms, struct error *warning);
