/* Signatures and key files. The seeds are signed with a key that anyone can make: see own_key. */
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "common/minisign.h"
#include "tests/fuzz/fuzz.h"

#define SIGNED_MESSAGE "a manifest"
#define SIGNED_COMMENT "trusted comment: genuine"
#define SECRET_BYTES 158
#define COSTS_AT 38
#define CHEAP_OPERATIONS 32768

static const struct secret_key *own_key(void)
{
    static struct secret_key key;
    unsigned char public_half[crypto_sign_PUBLICKEYBYTES];

    if (!key.id[0]) {
        memcpy(key.id, "12345678", sizeof key.id);
        crypto_sign_seed_keypair(public_half, key.key, (unsigned char[crypto_sign_SEEDBYTES]){0});
    }
    return &key;
}

static bool verifies(const struct secret_key *key, const struct text *message,
                     const struct text *signature)
{
    const struct public_key public_key = minisign_public_of(key);
    struct error err = {0};
    const bool ok =
        fuzz_outcome(minisign_verify(&public_key, "it", message, signature, &err), &err);

    REQUIRE(ok || err.code == ERR_UNTRUSTED);
    return ok;
}

/* A line with the message, and then its signature. Nothing passes but what was signed. */
static bool verify(struct input input)
{
    struct text message = input_text(input_line(&input)), signature = input_text(input);
    const bool ok = verifies(own_key(), &message, &signature);

    REQUIRE(!ok ||
            (message.size == strlen(SIGNED_MESSAGE) && text_equal(message.bytes, SIGNED_MESSAGE) &&
             strstr(signature.bytes, SIGNED_COMMENT)));
    text_free(&message);
    text_free(&signature);
    return ok;
}

static void check_signing(const struct secret_key *key, const char *comment, struct input input)
{
    struct text message = input_text(input), signature = {0};

    minisign_sign(key, &message, comment, &signature);
    REQUIRE(verifies(key, &message, &signature));
    text_add(&message, "", 1);
    REQUIRE(!verifies(key, &message, &signature));
    text_free(&message);
    text_free(&signature);
}

/* A line with a comment, and then a message to sign. */
static bool sign(struct input input)
{
    char *comment = input_string(input_line(&input));

    text_make_printable(comment);
    check_signing(own_key(), comment, input);
    free(comment);
    return true;
}

static bool read_public(struct input input)
{
    struct public_key key, again;
    struct text file = {0};
    struct error err = {0};

    if (!fuzz_outcome(
            minisign_read_public(fuzz_file("key", input.bytes, input.size).text, &key, &err), &err))
        return false;
    minisign_add_public(&file, &key);
    REQUIRE_OK(minisign_read_public(fuzz_file("key", file.bytes, file.size).text, &again, &err),
               err);
    REQUIRE(minisign_check_public(&key) && memcmp(&key, &again, sizeof key) == 0);
    text_free(&file);
    return true;
}

static bool give_password(const char *path, struct text *password, struct error *err)
{
    (void)path, (void)err;
    text_add_string(password, "sesame");
    return true;
}

static bool give_none(const char *path, struct text *password, struct error *err)
{
    (void)password;
    return error_set(err, ERR_USAGE, "no password for %s", path);
}

/* A key that is accepted makes signatures that its public key accepts. */
static bool read_secret_with(password_source *ask, const void *bytes, size_t size)
{
    struct secret_key key, again;
    struct text file = {0};
    struct error err = {0};

    if (!fuzz_outcome(minisign_read_secret(fuzz_file("key", bytes, size).text, ask, &key, &err),
                      &err))
        return false;
    check_signing(&key, "", (struct input){key.id, sizeof key.id});
    REQUIRE_OK(minisign_add_secret(&file, &key, NULL, &err) &&
                   minisign_read_secret(fuzz_file("key", file.bytes, file.size).text, give_none,
                                        &again, &err),
               err);
    REQUIRE(memcmp(&key, &again, sizeof key) == 0);
    text_free(&file);
    return true;
}

static bool read_secret(struct input input)
{
    return read_secret_with(give_none, input.bytes, input.size);
}

/* What a secret key's base64 stands for. A password is given unless a real key's seconds of
 * hashing would follow. */
static bool read_decoded_secret(struct input input)
{
    unsigned char bytes[SECRET_BYTES];
    struct text file = {0};
    uint64_t operations;

    input_bytes(&input, bytes, sizeof bytes);
    memcpy(&operations, bytes + COSTS_AT, sizeof operations);
    base64_add(&file, bytes, sizeof bytes, BASE64_STANDARD);
    const bool is_slow = operations > CHEAP_OPERATIONS &&
                         operations <= crypto_pwhash_scryptsalsa208sha256_OPSLIMIT_SENSITIVE;
    const bool ok = read_secret_with(is_slow ? give_none : give_password, file.bytes, file.size);
    text_free(&file);
    return ok;
}

bool fuzz_one(struct input input)
{
    static const struct choice choices[] = {{'v', verify},
                                            {'s', sign},
                                            {'p', read_public},
                                            {'k', read_secret},
                                            {'d', read_decoded_secret}};

    return input_choose(input, choices, COUNT_OF(choices));
}
