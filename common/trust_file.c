#include "common/trust_file.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "common/clock.h"
#include "common/protocol.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

static const char *string_or_empty(const json_t *json)
{
    return json_is_string(json) ? json_string_value(json) : "";
}

static bool read_key(const json_t *json, const char *place, struct public_key *key,
                     struct error *err)
{
    return minisign_parse_public(string_or_empty(json), key) ||
           error_set(err, ERR_INVALID, "%s must be a public key: the second line of a .pub file",
                     place);
}

/* A missing list is an empty one. */
static bool read_list(const json_t *json, const char *key, size_t most, json_t **list,
                      struct error *err)
{
    *list = NULL;
    return !json_has(json, key) || json_get_array(json, key, most, list, err);
}

static bool read_expiry(const json_t *json, int64_t *expires_ms, struct error *err)
{
    const char *text = json_string_at(json, "expires");
    struct tm parts = {0};

    *expires_ms = strptime(text, "%Y-%m-%dT%H:%M:%SZ", &parts) ? 1000 * (int64_t)timegm(&parts) : 0;
    /* Printing it again catches what strptime forgives, such as the 31st of February. */
    return (*expires_ms > 0 && text_equal(clock_format(*expires_ms).text, text)) ||
           error_set(err, ERR_INVALID, "\"expires\" must be a time, as in 2030-01-31T12:00:00Z");
}

static bool read_revoked_keys(const json_t *json, struct trust_file *file, struct error *err)
{
    json_t *list, *item;
    size_t i;

    if (!read_list(json, "revoked_keys", TRUST_MAX_REVOKED_KEYS, &list, err))
        return false;
    file->revoked_keys = arena_new(&file->arena, json_array_size(list), sizeof(struct public_key));
    json_array_foreach(list, i, item)
        if (!read_key(item, word_printf("revoked_keys[%zu]", i).text,
                      &file->revoked_keys[file->revoked_key_count++], err))
            return false;
    return true;
}

static bool read_roots(const json_t *json, struct trust_file *file, struct error *err)
{
    const json_t *successor = json_object_get(json, "successor");

    if (!read_key(json_object_get(json, "root"), "\"root\"", &file->signer, err))
        return false;
    file->root = file->signer;
    file->has_successor = successor != NULL;
    if (successor && !read_key(successor, "\"successor\"", &file->root, err))
        return false;
    if (successor && minisign_overlap(&file->root, &file->signer))
        return error_set(err, ERR_INVALID, "the successor is the root key itself");
    return !trust_file_revokes_key(file, &file->root) ||
           error_set(err, ERR_INVALID, "the root key, %s, cannot be a revoked key",
                     minisign_key_id(file->root.id).text);
}

static bool read_apps(const json_t *json, struct arena *arena, struct publisher *publisher,
                      struct error *err)
{
    json_t *list, *item;
    size_t i;

    if (!json_get_array(json, "apps", TRUST_MAX_APPS, &list, err))
        return false;
    publisher->apps = arena_new(arena, json_array_size(list) + 1, sizeof(char *));
    json_array_foreach(list, i, item) {
        if (!text_is_name(string_or_empty(item)))
            return error_set(err, ERR_INVALID, "%s is not an app's name, which has " NAME_RULE,
                             json_brief(item).text);
        publisher->apps[i] = arena_string(arena, json_string_value(item));
    }
    return publisher->apps[0] || error_set(err, ERR_INVALID, "\"apps\" must name at least one");
}

/* A signature names its key by id, so no two may share one. */
static bool check_distinct(const struct trust_file *file, const struct publisher *publisher,
                           struct error *err)
{
    const struct word id = minisign_key_id(publisher->key.id);

    if (minisign_overlap(&publisher->key, &file->root))
        return error_set(err, ERR_INVALID, "%s is the root key", id.text);
    if (trust_file_revokes_key(file, &publisher->key))
        return error_set(err, ERR_INVALID, "the key %s is revoked", id.text);
    for (const struct publisher *other = file->publishers; other < publisher; other++) {
        if (minisign_overlap(&other->key, &publisher->key))
            return error_set(err, ERR_INVALID, "the key %s is already %s's", id.text, other->name);
        if (text_equal(other->name, publisher->name))
            return error_set(err, ERR_INVALID, "another key has the name %s", other->name);
    }
    return true;
}

static bool read_publisher(const json_t *json, struct trust_file *file, struct error *err)
{
    static const char *const keys[] = {"name", "key", "apps", NULL};
    struct publisher *publisher = &file->publishers[file->publisher_count++];

    publisher->name = arena_string(&file->arena, json_string_at(json, "name"));
    return json_check_keys(json, keys, err) &&
           (text_is_name(publisher->name) ||
            error_set(err, ERR_INVALID, "\"name\" must have " NAME_RULE)) &&
           read_key(json_object_get(json, "key"), "\"key\"", &publisher->key, err) &&
           read_apps(json, &file->arena, publisher, err) && check_distinct(file, publisher, err);
}

static bool read_publishers(const json_t *json, struct trust_file *file, struct error *err)
{
    json_t *list, *item;
    size_t i;

    if (!read_list(json, "publishers", TRUST_MAX_PUBLISHERS, &list, err))
        return false;
    file->publishers = arena_new(&file->arena, json_array_size(list), sizeof *file->publishers);
    json_array_foreach(list, i, item)
        if (!read_publisher(item, file, err))
            return error_prefix(err, "publishers[%zu]", i);
    return true;
}

static int order_hashes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct hash));
}

static bool read_revoked_bundles(const json_t *json, struct trust_file *file, struct error *err)
{
    json_t *list, *item;
    size_t i;

    if (!read_list(json, "revoked_bundles", TRUST_MAX_REVOKED_BUNDLES, &list, err))
        return false;
    file->revoked_bundles = arena_new(&file->arena, json_array_size(list), sizeof(struct hash));
    json_array_foreach(list, i, item)
        if (!hash_parse(string_or_empty(item),
                        &file->revoked_bundles[file->revoked_bundle_count++]))
            return error_set(err, ERR_INVALID, "revoked_bundles[%zu] must be a bundle's id", i);
    qsort(file->revoked_bundles, json_array_size(list), sizeof(struct hash), order_hashes);
    return true;
}

static bool read_pins(const json_t *json, struct pins *pins, struct error *err)
{
    json_t *list, *item;
    size_t i;

    if (!read_list(json, "tls_pins", TRUST_MAX_PINS, &list, err))
        return false;
    json_array_foreach(list, i, item)
        if (!pin_parse(string_or_empty(item), &pins->hashes[pins->count++]))
            return error_set(err, ERR_INVALID, "tls_pins[%zu] must be a pin, as in a link", i);
    return true;
}

static bool read_file(const json_t *json, struct trust_file *file, struct error *err)
{
    static const char *const keys[] = {
        "type",       "format",       "serial",          "expires",  "root", "successor",
        "publishers", "revoked_keys", "revoked_bundles", "tls_pins", NULL};
    static const char *const types[] = {TRUST_TYPE, NULL};
    int choice;

    return json_get_choice(json, "type", types, &choice, err) &&
           json_check_format(json, TRUST_FORMAT, err) && json_check_keys(json, keys, err) &&
           json_get_integer(json, "serial", 1, ID_MAX, &file->serial, err) &&
           read_expiry(json, &file->expires_ms, err) && read_revoked_keys(json, file, err) &&
           read_roots(json, file, err) && read_publishers(json, file, err) &&
           read_revoked_bundles(json, file, err) && read_pins(json, &file->pins, err);
}

static bool parse_json(const struct text *text, json_t **json, struct error *err)
{
    const char *bytes = text_string(text);
    const size_t skip = text_starts_with(bytes, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;

    return json_parse(bytes + skip, text->size - skip, json, err);
}

static void copy_text(struct text *to, const struct text *from)
{
    text_add(to, text_string(from), from->size);
}

bool trust_file_parse(const struct signed_trust *source, struct trust_file **file,
                      struct error *err)
{
    struct trust_file *parsed = memory_new(1, sizeof *parsed);
    json_t *json = NULL;
    const bool ok = ((int64_t)source->text.size <= TRUST_MAX_BYTES ||
                     error_set(err, ERR_TOO_LARGE, "it is larger than the limit of %s",
                               word_bytes(TRUST_MAX_BYTES).text)) &&
                    parse_json(&source->text, &json, err) && read_file(json, parsed, err);

    json_decref(json);
    parsed->users = 1;
    *file = ok ? parsed : NULL;
    if (!ok) {
        trust_file_release(parsed);
        return error_prefix(err, TRUST_FILE);
    }
    copy_text(&parsed->source.text, &source->text);
    copy_text(&parsed->source.signature, &source->signature);
    if (parsed->has_successor)
        copy_text(&parsed->source.successor_signature, &source->successor_signature);
    return true;
}

void trust_file_release(struct trust_file *file)
{
    if (!file || --file->users > 0)
        return;
    signed_trust_free(&file->source);
    arena_free(&file->arena);
    free(file);
}

json_t *trust_file_to_json(const struct trust_file *file)
{
    struct error unused;
    json_t *json;

    parse_json(&file->source.text, &json, &unused);
    return json;
}

bool trust_file_revokes_key(const struct trust_file *file, const struct public_key *key)
{
    for (int i = 0; i < file->revoked_key_count; i++)
        if (minisign_overlap(&file->revoked_keys[i], key))
            return true;
    return false;
}

bool trust_file_revokes_bundle(const struct trust_file *file, const struct hash *id)
{
    return bsearch(id, file->revoked_bundles, (size_t)file->revoked_bundle_count, sizeof *id,
                   order_hashes) != NULL;
}

json_t *signed_trust_to_json(const struct signed_trust *source)
{
    const struct text *second = &source->successor_signature;

    return json_pack("{ss ss ss*}", "trust", text_string(&source->text), "signature",
                     text_string(&source->signature), "successor_signature",
                     second->size ? second->bytes : NULL);
}

bool signed_trust_from_json(const json_t *json, struct signed_trust *source, struct error *err)
{
    return json_get_whole_text(json, "trust", TRUST_MAX_BYTES, &source->text, err) &&
           json_get_whole_text(json, "signature", SIGNATURE_MAX_BYTES, &source->signature, err) &&
           (!json_has(json, "successor_signature") ||
            json_get_whole_text(json, "successor_signature", SIGNATURE_MAX_BYTES,
                                &source->successor_signature, err));
}

void signed_trust_free(struct signed_trust *source)
{
    text_free(&source->text);
    text_free(&source->signature);
    text_free(&source->successor_signature);
}

bool pins_have(const struct pins *pins, const struct hash *pin)
{
    for (int i = 0; i < pins->count; i++)
        if (hash_equal(&pins->hashes[i], pin))
            return true;
    return false;
}

struct word pin_format(const struct hash *pin)
{
    struct text text = {0};

    base64_add(&text, pin, sizeof *pin, BASE64_URL);
    const struct word word = word_printf("%s", text.bytes);
    text_free(&text);
    return word;
}

bool pin_parse(const char *text, struct hash *pin)
{
    return base64_parse(text, pin, sizeof *pin, BASE64_URL);
}
