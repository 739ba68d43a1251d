/* trust.json: what the root key says of other keys, of bundles and of the server's TLS key. Any key
 * that this reader does not know is an error. Nothing here does I/O. */
#pragma once

#include "common/json.h"
#include "common/minisign.h"

#define TRUST_TYPE "lull-trust"
#define TRUST_FORMAT 1
#define TRUST_FILE "trust.json"
#define TRUST_MAX_BYTES MIB
/* With its signatures, as JSON strings. */
#define TRUST_SIGNED_MAX_BYTES (3 * MIB)
#define TRUST_MAX_PUBLISHERS 256
#define TRUST_MAX_APPS 256 /* of one publisher */
#define TRUST_MAX_REVOKED_KEYS 1024
#define TRUST_MAX_REVOKED_BUNDLES 8192
#define TRUST_MAX_PINS 4

struct publisher {
    const char *name;
    struct public_key key;
    const char **apps; /* ends with NULL */
};

/* Of TLS keys. */
struct pins {
    struct hash hashes[TRUST_MAX_PINS + 1]; /* with room for a link's */
    int count;
};

/* A trust file as it travels. Start from {0}. */
struct signed_trust {
    struct text text, signature;
    struct text successor_signature; /* empty unless it names a successor */
};

/* Never changed once it is shared, so any thread may read it. */
struct trust_file {
    _Atomic int users;
    struct signed_trust source;
    int64_t serial, expires_ms;
    struct public_key signer;
    struct public_key root; /* from this file on: the successor, or else the signer */
    bool has_successor;
    struct publisher *publishers;
    int publisher_count;
    struct public_key *revoked_keys;
    int revoked_key_count;
    struct hash *revoked_bundles; /* sorted */
    int revoked_bundle_count;
    struct pins pins;
    struct arena arena;
};

/* Copies `source`, and checks no signature: see trust_advance. */
bool trust_file_parse(const struct signed_trust *source, struct trust_file **file,
                      struct error *err);
/* Frees it with its last user. It may be NULL. */
void trust_file_release(struct trust_file *file);
/* A new copy of what it was read from. */
json_t *trust_file_to_json(const struct trust_file *file);
bool trust_file_revokes_key(const struct trust_file *file, const struct public_key *key);
bool trust_file_revokes_bundle(const struct trust_file *file, const struct hash *id);

/* {"trust", "signature", "successor_signature"}, each a file's text. NULL unless they are UTF-8. */
json_t *signed_trust_to_json(const struct signed_trust *source);
bool signed_trust_from_json(const json_t *json, struct signed_trust *source, struct error *err);
void signed_trust_free(struct signed_trust *source);

bool pins_have(const struct pins *pins, const struct hash *pin);
/* As in a link. */
struct word pin_format(const struct hash *pin);
bool pin_parse(const char *text, struct hash *pin);
