#include "common/minisign.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "common/file.h"
#include "common/hash.h"

#define UNTRUSTED "untrusted comment: "
#define TRUSTED "trusted comment: "
#define KEY_FILE_MAX_BYTES (4 * KIB)
#define SCRYPT_OPERATIONS crypto_pwhash_scryptsalsa208sha256_OPSLIMIT_SENSITIVE
#define SCRYPT_MEMORY_BYTES crypto_pwhash_scryptsalsa208sha256_MEMLIMIT_SENSITIVE

struct stored_secret {
    unsigned char algorithm[2], cipher[2], checksum_algorithm[2];
    unsigned char salt[32], operations[8], memory_bytes[8];
    struct sealed {
        struct secret_key key;
        unsigned char checksum[32];
    } sealed;
};

struct stored_signature {
    unsigned char algorithm[2], id[8], signature[64];
};

static bool start_sodium(struct error *err)
{
    return sodium_init() >= 0 || error_set(err, ERR_SYSTEM, "libsodium could not start");
}

/* Cuts text into lines in place, whatever their endings, and returns how many it found. */
static int split_lines(char *text, char **lines, int most)
{
    char *rest = NULL;
    int count = 0;

    for (char *line = strtok_r(text, "\r\n", &rest); line && count < most;
         line = strtok_r(NULL, "\r\n", &rest))
        lines[count++] = line;
    return count;
}

/* A key file is an optional comment and one line of base64. */
static bool read_key_line(const char *path, void *bytes, size_t size, const char *what,
                          struct error *err)
{
    struct text content = {0};
    char *lines[2], *rest = NULL;
    bool ok = file_read_text(path, KEY_FILE_MAX_BYTES, &content, err);

    if (ok) {
        const int count = split_lines(content.bytes, lines, 2);
        const char *word = count ? strtok_r(lines[count - 1], " \t", &rest) : NULL;

        if (!word && count == 2)
            word = strtok_r(lines[0], " \t", &rest);
        ok = (word && base64_parse(word, bytes, size, BASE64_STANDARD)) ||
             error_set(err, ERR_INVALID, "%s is not a %s", path, what);
        sodium_memzero(content.bytes, content.size);
    }
    text_free(&content);
    return ok;
}

static void add_base64_line(struct text *file, const void *bytes, size_t size)
{
    base64_add(file, bytes, size, BASE64_STANDARD);
    text_add_string(file, "\n");
}

bool minisign_check_public(const struct public_key *key)
{
    return memcmp(key->algorithm, "Ed", 2) == 0;
}

bool minisign_read_public(const char *path, struct public_key *key, struct error *err)
{
    return read_key_line(path, key, sizeof *key, "public key, such as root.pub", err) &&
           (minisign_check_public(key) ||
            error_set(err, ERR_INVALID, "%s is not an Ed25519 key", path));
}

void minisign_add_public(struct text *file, const struct public_key *key)
{
    text_printf(file, UNTRUSTED "minisign public key %s\n", minisign_key_id(key->id).text);
    add_base64_line(file, key, sizeof *key);
}

struct word minisign_format_public(const struct public_key *key)
{
    struct text text = {0};

    base64_add(&text, key, sizeof *key, BASE64_STANDARD);
    const struct word word = word_printf("%s", text.bytes);
    text_free(&text);
    return word;
}

bool minisign_parse_public(const char *text, struct public_key *key)
{
    return base64_parse(text, key, sizeof *key, BASE64_STANDARD) && minisign_check_public(key);
}

bool minisign_equal(const struct public_key *a, const struct public_key *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

bool minisign_overlap(const struct public_key *a, const struct public_key *b)
{
    return memcmp(a->id, b->id, sizeof a->id) == 0 || memcmp(a->key, b->key, sizeof a->key) == 0;
}

struct word minisign_key_id(const unsigned char id[8])
{
    uint64_t number;

    memcpy(&number, id, sizeof number);
    return word_printf("%016" PRIX64, number);
}

bool minisign_generate(struct secret_key *key, struct error *err)
{
    unsigned char public_half[crypto_sign_PUBLICKEYBYTES];

    if (!start_sodium(err))
        return false;
    randombytes_buf(key->id, sizeof key->id);
    crypto_sign_keypair(public_half, key->key);
    return true;
}

struct public_key minisign_public_of(const struct secret_key *key)
{
    struct public_key public_key = {.algorithm = {'E', 'd'}};

    memcpy(public_key.id, key->id, sizeof key->id);
    crypto_sign_ed25519_sk_to_pk(public_key.key, key->key);
    return public_key;
}

static void compute_checksum(const struct secret_key *key, unsigned char checksum[32])
{
    crypto_generichash_state state;

    crypto_generichash_init(&state, NULL, 0, 32);
    crypto_generichash_update(&state, (const unsigned char *)"Ed", 2);
    crypto_generichash_update(&state, (const unsigned char *)key, sizeof *key);
    crypto_generichash_final(&state, checksum, 32);
}

/* Encrypts or decrypts: it is the same step. */
static bool apply_password(struct stored_secret *stored, const char *password, struct error *err)
{
    unsigned char stream[sizeof stored->sealed], *sealed = (unsigned char *)&stored->sealed;
    uint64_t operations, memory_bytes;

    memcpy(&operations, stored->operations, sizeof operations);
    memcpy(&memory_bytes, stored->memory_bytes, sizeof memory_bytes);
    if (operations > SCRYPT_OPERATIONS || memory_bytes > SCRYPT_MEMORY_BYTES)
        return error_set(err, ERR_INVALID, "the key file is damaged");
    if (crypto_pwhash_scryptsalsa208sha256(stream, sizeof stream, password, strlen(password),
                                           stored->salt, operations, memory_bytes) != 0)
        return error_set(err, ERR_SYSTEM, "a key's password needs %s of free memory",
                         word_bytes((int64_t)memory_bytes).text);
    for (size_t i = 0; i < sizeof stream; i++)
        sealed[i] ^= stream[i];
    sodium_memzero(stream, sizeof stream);
    return true;
}

bool minisign_add_secret(struct text *file, const struct secret_key *key, const char *password,
                         struct error *err)
{
    struct stored_secret stored = {.algorithm = {'E', 'd'}, .checksum_algorithm = {'B', '2'}};
    bool ok = true;

    stored.sealed.key = *key;
    compute_checksum(key, stored.sealed.checksum);
    if (password) {
        memcpy(stored.cipher, (char[]){'S', 'c'}, 2);
        randombytes_buf(stored.salt, sizeof stored.salt);
        memcpy(stored.operations, &(uint64_t){SCRYPT_OPERATIONS}, 8);
        memcpy(stored.memory_bytes, &(uint64_t){SCRYPT_MEMORY_BYTES}, 8);
        ok = apply_password(&stored, password, err);
    }
    if (ok) {
        text_printf(file, UNTRUSTED "minisign %ssecret key\n", password ? "encrypted " : "");
        add_base64_line(file, &stored, sizeof stored);
    }
    sodium_memzero(&stored, sizeof stored);
    return ok;
}

/* Signing with a public half that is not the seed's gives signatures that nobody accepts, and two
 * of one message give the secret away. */
static bool halves_match(const struct secret_key *key)
{
    unsigned char public_half[crypto_sign_PUBLICKEYBYTES], made[sizeof key->key];

    crypto_sign_seed_keypair(public_half, made, key->key);
    const bool ok = sodium_memcmp(made, key->key, sizeof made) == 0;
    sodium_memzero(made, sizeof made);
    return ok;
}

static bool unseal(const char *path, struct stored_secret *stored, password_source *ask,
                   struct error *err)
{
    const bool encrypted = memcmp(stored->cipher, "Sc", 2) == 0;
    unsigned char checksum[32];

    if (memcmp(stored->algorithm, "Ed", 2) != 0 || (!encrypted && stored->cipher[0]))
        return error_set(err, ERR_INVALID, "%s is not a minisign Ed25519 key", path);
    if (encrypted) {
        struct text password = {0};
        const bool ok =
            ask(path, &password, err) && apply_password(stored, text_string(&password), err);

        sodium_memzero(password.bytes, password.size);
        text_free(&password);
        if (!ok)
            return false;
    } else if (sodium_is_zero(stored->sealed.checksum, sizeof checksum)) {
        return true; /* as "minisign -W" writes it */
    }
    compute_checksum(&stored->sealed.key, checksum);
    if (sodium_memcmp(checksum, stored->sealed.checksum, sizeof checksum) != 0)
        return error_set(err, ERR_INVALID, encrypted ? "wrong password for %s" : "%s is damaged",
                         path);
    return true;
}

bool minisign_read_secret(const char *path, password_source *ask, struct secret_key *key,
                          struct error *err)
{
    struct stored_secret stored;
    const bool ok =
        start_sodium(err) &&
        read_key_line(path, &stored, sizeof stored, "secret key, such as root.key", err) &&
        unseal(path, &stored, ask, err) &&
        (halves_match(&stored.sealed.key) || error_set(err, ERR_INVALID, "%s is damaged", path));

    if (ok)
        *key = stored.sealed.key;
    sodium_memzero(&stored, sizeof stored);
    return ok;
}

static void prehash(const struct text *message, unsigned char digest[64])
{
    crypto_generichash(digest, 64, (const unsigned char *)text_string(message), message->size, NULL,
                       0);
}

/* A second signature covers the first one and the trusted comment. */
static struct text comment_message(const struct stored_signature *stored, const char *comment)
{
    struct text message = {0};

    text_add(&message, stored->signature, sizeof stored->signature);
    text_add_string(&message, comment);
    return message;
}

void minisign_sign(const struct secret_key *key, const struct text *message, const char *comment,
                   struct text *signature)
{
    struct stored_signature stored = {.algorithm = {'E', 'D'}};
    unsigned char digest[64], second[crypto_sign_BYTES];

    memcpy(stored.id, key->id, sizeof key->id);
    prehash(message, digest);
    crypto_sign_detached(stored.signature, NULL, digest, sizeof digest, key->key);
    struct text covered = comment_message(&stored, comment);
    crypto_sign_detached(second, NULL, (unsigned char *)covered.bytes, covered.size, key->key);
    text_free(&covered);

    text_add_string(signature, UNTRUSTED "signature from lull\n");
    add_base64_line(signature, &stored, sizeof stored);
    text_printf(signature, TRUSTED "%s\n", comment);
    add_base64_line(signature, second, sizeof second);
}

bool minisign_signer_id(const struct text *signature, unsigned char id[8])
{
    char *content = string_copy(text_string(signature)), *lines[2];
    struct stored_signature stored;
    const bool ok = split_lines(content, lines, 2) == 2 &&
                    base64_parse(lines[1], &stored, sizeof stored, BASE64_STANDARD);

    if (ok)
        memcpy(id, stored.id, sizeof stored.id);
    free(content);
    return ok;
}

bool minisign_names(const struct text *signature, const struct public_key *key)
{
    unsigned char id[sizeof key->id];

    return minisign_signer_id(signature, id) && memcmp(id, key->id, sizeof id) == 0;
}

static bool signs(const unsigned char *signature, const void *bytes, size_t size,
                  const struct public_key *key)
{
    return crypto_sign_verify_detached(signature, bytes, size, key->key) == 0;
}

static bool verify_lines(const struct public_key *key, const char *name, const struct text *message,
                         char *content, struct error *err)
{
    struct stored_signature stored;
    unsigned char digest[64], second[crypto_sign_BYTES];
    char *lines[4];

    if (split_lines(content, lines, 4) != 4 || !text_starts_with(lines[0], UNTRUSTED) ||
        !base64_parse(lines[1], &stored, sizeof stored, BASE64_STANDARD) ||
        !text_starts_with(lines[2], TRUSTED) ||
        !base64_parse(lines[3], second, sizeof second, BASE64_STANDARD) ||
        (memcmp(stored.algorithm, "ED", 2) != 0 && memcmp(stored.algorithm, "Ed", 2) != 0))
        return error_set(err, ERR_UNTRUSTED, "the signature of %s is damaged or truncated", name);
    if (memcmp(stored.id, key->id, sizeof stored.id) != 0)
        return error_set(err, ERR_UNTRUSTED,
                         "%s is signed by another key, %s; the project's key is %s", name,
                         minisign_key_id(stored.id).text, minisign_key_id(key->id).text);
    prehash(message, digest);
    if (stored.algorithm[1] == 'D'
            ? !signs(stored.signature, digest, sizeof digest, key)
            : !signs(stored.signature, text_string(message), message->size, key))
        return error_set(err, ERR_UNTRUSTED,
                         "%s does not match its signature: it was changed after it was signed",
                         name);
    struct text covered = comment_message(&stored, lines[2] + strlen(TRUSTED));
    const bool ok = signs(second, covered.bytes, covered.size, key);
    text_free(&covered);
    return ok || error_set(err, ERR_UNTRUSTED,
                           "the trusted comment in the signature of %s has been changed", name);
}

bool minisign_verify(const struct public_key *key, const char *name, const struct text *message,
                     const struct text *signature, struct error *err)
{
    char *content = string_copy(text_string(signature));
    const bool ok = start_sodium(err) && verify_lines(key, name, message, content, err);

    free(content);
    return ok;
}
