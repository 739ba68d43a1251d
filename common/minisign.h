/* Ed25519 keys and signatures in minisign's file formats. libsodium does the cryptography. */
#pragma once

#include "common/text.h"

#define SIGNATURE_MAX_BYTES (16 * KIB)

/* Exactly the bytes of the second line of a .pub file. */
struct public_key {
    unsigned char algorithm[2], id[8], key[32];
};

struct secret_key {
    unsigned char id[8], key[64];
};

bool minisign_check_public(const struct public_key *key);
bool minisign_read_public(const char *path, struct public_key *key, struct error *err);
void minisign_add_public(struct text *file, const struct public_key *key);
/* The second line of a .pub file. */
struct word minisign_format_public(const struct public_key *key);
bool minisign_parse_public(const char *text, struct public_key *key);
bool minisign_equal(const struct public_key *a, const struct public_key *b);
/* Whether they have the same id, or are the same key under two ids. */
bool minisign_overlap(const struct public_key *a, const struct public_key *b);
/* The id as minisign prints it. */
struct word minisign_key_id(const unsigned char id[8]);

bool minisign_generate(struct secret_key *key, struct error *err);
struct public_key minisign_public_of(const struct secret_key *key);
/* A NULL password leaves the key unencrypted. */
bool minisign_add_secret(struct text *file, const struct secret_key *key, const char *password,
                         struct error *err);
/* Fills `password`; called only for a key that is encrypted. */
typedef bool password_source(const char *path, struct text *password, struct error *err);
bool minisign_read_secret(const char *path, password_source *ask, struct secret_key *key,
                          struct error *err);

void minisign_sign(const struct secret_key *key, const struct text *message, const char *comment,
                   struct text *signature);
/* Which key a signature says it is by. Neither checks that it is. */
bool minisign_signer_id(const struct text *signature, unsigned char id[8]);
bool minisign_names(const struct text *signature, const struct public_key *key);
/* ERR_UNTRUSTED tells another key's signature from a changed message, which it calls `name`. */
bool minisign_verify(const struct public_key *key, const char *name, const struct text *message,
                     const struct text *signature, struct error *err);
