/* Trust files. The target signs them itself, with four keys that anyone can make: see make_keys. */
#include <sodium.h>
#include <string.h>

#include "common/clock.h"
#include "common/protocol.h"
#include "common/trust.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/sample.h"

#define KEYS 4
#define MOST_FILES 4
#define NOW_MS INT64_C(1900000000000) /* in March 2030 */

static struct key {
    struct secret_key secret;
    struct public_key public_key;
    struct text bundle_signature;
} keys[KEYS];

/* Each byte of a key's id and seed is its number. */
static void make_keys(void)
{
    unsigned char seed[crypto_sign_SEEDBYTES];

    for (int i = 0; i < KEYS && !keys[i].bundle_signature.size; i++) {
        struct key *key = &keys[i];

        memset(key->secret.id, i, sizeof key->secret.id);
        crypto_sign_seed_keypair(key->public_key.key, key->secret.key,
                                 memset(seed, i, sizeof seed));
        key->public_key = minisign_public_of(&key->secret);
        minisign_sign(&key->secret, sample_text(), "sample", &key->bundle_signature);
    }
}

static json_t *json_of(const struct trust_file *file)
{
    json_t *json = json_loads(strchr(file->source.text.bytes, '{'), 0, NULL);

    REQUIRE(json);
    return json;
}

static void check_publishers(const struct trust_file *file)
{
    for (int i = 0; i < file->publisher_count; i++) {
        const struct publisher *publisher = &file->publishers[i];

        REQUIRE(text_is_name(publisher->name) && minisign_check_public(&publisher->key));
        REQUIRE(!trust_file_revokes_key(file, &publisher->key) &&
                !minisign_overlap(&publisher->key, &file->root) && publisher->apps[0]);
        for (int k = 0; publisher->apps[k]; k++)
            REQUIRE(k < TRUST_MAX_APPS && text_is_name(publisher->apps[k]));
        for (int k = 0; k < i; k++)
            REQUIRE(!minisign_overlap(&file->publishers[k].key, &publisher->key));
    }
}

/* The link that a file leads to is one that can be read, and has a pin that the server may have. */
static void check_renewed_link(struct trust_file *file)
{
    const struct trust trust = {file->root, 0, file};
    const struct link old = {{"https://lull.example", "", 443}, file->signer, 2, .has_pin = true};
    const struct link renewed = trust_renew_link(&trust, &old);
    const struct pins pins = trust_pins(&trust, &renewed);
    struct text text = {0};
    struct link again;
    struct error err;

    link_add(&text, &renewed);
    REQUIRE_OK(link_parse(text.bytes, &again, &err), err);
    REQUIRE(minisign_equal(&again.root, &file->root) && again.serial >= file->serial);
    REQUIRE(pins.count <= TRUST_MAX_PINS + 1 && pins_have(&pins, &again.pin));
    text_free(&text);
}

static void check_file(struct trust_file *file)
{
    const struct trust trust = {file->root, 0, file};
    json_t *json = json_of(file), *item;
    struct hash id;
    size_t i;

    REQUIRE(file->serial >= 1 && file->serial <= ID_MAX && file->pins.count <= TRUST_MAX_PINS);
    REQUIRE(file->publisher_count <= TRUST_MAX_PUBLISHERS &&
            file->revoked_key_count <= TRUST_MAX_REVOKED_KEYS &&
            file->revoked_bundle_count <= TRUST_MAX_REVOKED_BUNDLES);
    REQUIRE(text_equal(clock_format(file->expires_ms).text, json_string_at(json, "expires")));
    REQUIRE(!trust_file_revokes_key(file, &file->root) &&
            minisign_equal(&file->root, &file->signer) == !file->has_successor);
    trust_warns_of("it", file->expires_ms, NOW_MS, &(struct error){0});
    json_array_foreach(json_object_get(json, "revoked_bundles"), i, item)
        REQUIRE(hash_parse(json_string_value(item), &id) &&
                trust_objection(&trust, &file->root, &id, "sample"));
    check_publishers(file);
    check_renewed_link(file);
    json_decref(json);
}

static bool parse_file(struct input input)
{
    struct signed_trust source = {.text = input_text(input)};
    struct trust_file *file;
    struct error err = {0};
    const bool ok = fuzz_outcome(trust_file_parse(&source, &file, &err), &err);

    if (ok)
        check_file(file);
    trust_file_release(file);
    signed_trust_free(&source);
    return ok;
}

static bool lists(const json_t *list, const char *string)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (text_equal(json_string_value(json_array_get(list, i)), string))
            return true;
    return false;
}

/* Straight from the file's JSON. */
static bool may_sign(const json_t *json, const struct public_key *key)
{
    const struct word name = minisign_format_public(key);
    json_t *publisher;
    size_t i;

    json_array_foreach(json_object_get(json, "publishers"), i, publisher)
        if (text_equal(json_string_at(publisher, "key"), name.text))
            return lists(json_object_get(publisher, "apps"), "sample");
    return text_equal(json_string_at(json, json_has(json, "successor") ? "successor" : "root"),
                      name.text);
}

static void check_admissions(const struct trust *trust)
{
    json_t *json = json_of(trust->file);
    const bool is_stopped = trust->file->expires_ms <= NOW_MS ||
                            trust_file_revokes_bundle(trust->file, &sample_manifest()->id);

    for (const struct key *key = keys; key < keys + KEYS; key++) {
        struct manifest *manifest;
        struct error err = {0};
        const bool ok = fuzz_outcome(trust_admit_bundle(trust, NOW_MS, sample_text(),
                                                        &key->bundle_signature, &manifest, &err),
                                     &err);

        REQUIRE(ok == (!is_stopped && may_sign(json, &key->public_key)) &&
                ok == (manifest != NULL));
        manifest_free(manifest);
    }
    json_decref(json);
}

/* `second` made the successor's signature, and may be NULL. */
static bool offer(struct trust *trust, const struct signed_trust *source, const struct key *first,
                  const struct key *second)
{
    struct trust before = trust_share(trust);
    struct error err = {0};
    const bool ok = fuzz_outcome(trust_advance(trust, source, &err), &err);
    const bool has_same_root = minisign_equal(&trust->root, &before.root);
    const bool is_seconded = second && minisign_equal(&second->public_key, &trust->root);

    if (ok) {
        REQUIRE(minisign_equal(&first->public_key, &before.root) ||
                (!before.file && has_same_root && is_seconded));
        REQUIRE(has_same_root || is_seconded);
        REQUIRE(trust_serial(trust) > trust_serial(&before) &&
                trust_serial(trust) >= trust->least_serial);
        REQUIRE(text_equal(trust->file->source.text.bytes, source->text.bytes));
    } else {
        REQUIRE(has_same_root && trust->file == before.file);
    }
    trust_free(&before);
    return ok;
}

/* Each line is a letter and a file. From "a" to "d", that key signs it. From "e" on, every four
 * letters do the same, with the next key as the successor. Returns whether the last was taken. */
static bool follow_chain(struct input input)
{
    struct trust trust = {keys[0].public_key, 2, NULL};
    bool ok = false;

    input_line(&input);
    for (int i = 0; i < MOST_FILES && input.size; i++) {
        const size_t signers = (unsigned char)(input_byte(&input) - 'a') % (KEYS * (KEYS + 1));
        const struct key *first = &keys[signers % KEYS],
                         *second = signers < KEYS ? NULL : &keys[signers / KEYS - 1];
        struct signed_trust source = {.text = input_text(input_line(&input))};

        minisign_sign(&first->secret, &source.text, "trust", &source.signature);
        if (second)
            minisign_sign(&second->secret, &source.text, "trust", &source.successor_signature);
        ok = offer(&trust, &source, first, second);
        signed_trust_free(&source);
    }
    if (trust.file)
        check_admissions(&trust);
    trust_free(&trust);
    return ok;
}

static bool same_text(const struct text *a, const struct text *b)
{
    return a->size == b->size && text_equal(text_string(a), text_string(b));
}

/* A file and its signatures as they travel. They are made up, so they are never believed. */
static bool read_envelope(struct input input)
{
    struct signed_trust source = {0}, again = {0};
    struct trust trust = {keys[0].public_key, 0, NULL};
    json_t *json = input_json(input);
    struct error err = {0};
    const bool ok = fuzz_outcome(signed_trust_from_json(json, &source, &err), &err);

    json_decref(json);
    if (ok) {
        json = signed_trust_to_json(&source);
        REQUIRE_OK(signed_trust_from_json(json, &again, &err), err);
        REQUIRE(same_text(&source.text, &again.text) &&
                same_text(&source.signature, &again.signature) &&
                same_text(&source.successor_signature, &again.successor_signature));
        REQUIRE(!trust_advance(&trust, &source, &err) && err.code == ERR_UNTRUSTED);
        trust_find_signer(&trust, &source.signature);
        json_decref(json);
    }
    signed_trust_free(&source);
    signed_trust_free(&again);
    return ok;
}

bool fuzz_one(struct input input)
{
    static const struct choice choices[] = {
        {'f', parse_file}, {'c', follow_chain}, {'e', read_envelope}};

    make_keys();
    return input_choose(input, choices, COUNT_OF(choices));
}
