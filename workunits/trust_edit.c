#include "workunits/trust_edit.h"

#include <string.h>
#include <strings.h>

#include "common/clock.h"
#include "common/log.h"

#define USUAL_DAYS 365
#define MOST_DAYS 3650

static json_t *key_to_json(const struct public_key *key)
{
    return json_string(minisign_format_public(key).text);
}

static void set_expiry(json_t *json, int64_t expires_ms)
{
    json_object_set_new(json, "expires", json_string(clock_format(expires_ms).text));
}

static json_t *list_of(json_t *json, const char *key)
{
    if (!json_has(json, key))
        json_object_set_new(json, key, json_array());
    return json_object_get(json, key);
}

/* Takes over `item`. */
static void add_once(json_t *list, json_t *item)
{
    json_t *other;
    size_t i;

    json_array_foreach(list, i, other) {
        if (json_equal(other, item)) {
            json_decref(item);
            return;
        }
    }
    json_array_append_new(list, item);
}

json_t *trust_edit_begin(const struct trust *trust, int64_t wall_ms)
{
    const struct trust_file *file = trust->file;
    json_t *json = file ? trust_file_to_json(file)
                        : json_pack("{ss si si ss ss s[] s[] s[] s[]}", "type", TRUST_TYPE,
                                    "format", TRUST_FORMAT, "serial", 0, "expires", "", "root", "",
                                    "publishers", "revoked_keys", "revoked_bundles", "tls_pins");

    json_object_set_new(json, "serial", json_integer(trust_serial(trust) + 1));
    json_object_set_new(json, "root", key_to_json(&trust->root));
    json_object_del(json, "successor");
    if (!file || file->expires_ms <= wall_ms)
        set_expiry(json, wall_ms + USUAL_DAYS * DAY_MS);
    return json;
}

bool trust_edit_expiry(const struct trust_edit *edit, struct error *err)
{
    int64_t days = 0;

    if (!flag_number(edit->arguments, "days", 1, MOST_DAYS, &days, err))
        return false;
    if (days)
        set_expiry(edit->json, clock_wall_ms() + days * DAY_MS);
    return true;
}

bool trust_renew(const struct trust_edit *edit, struct error *err)
{
    (void)err;
    set_expiry(edit->json, clock_wall_ms() + USUAL_DAYS * DAY_MS);
    return true;
}

static json_t *apps_given(const struct arguments *arguments)
{
    json_t *apps = json_array();

    for (int i = 0; i < arguments->flag_count; i++)
        if (text_equal(arguments->flags[i].flag->name, "app"))
            add_once(apps, json_printable(arguments->flags[i].value));
    return apps;
}

static struct public_key key_of(const json_t *publisher)
{
    struct public_key key = {0};

    minisign_parse_public(json_string_at(publisher, "key"), &key);
    return key;
}

/* Returns whether there was one. */
static bool drop_publisher(json_t *json, const struct public_key *key)
{
    json_t *publishers = list_of(json, "publishers"), *publisher;
    size_t i;

    json_array_foreach(publishers, i, publisher) {
        const struct public_key listed = key_of(publisher);

        if (minisign_equal(&listed, key))
            return json_array_remove(publishers, i) == 0;
    }
    return false;
}

static void set_publisher(const struct trust_edit *edit, const char *name,
                          const struct public_key *key)
{
    drop_publisher(edit->json, key);
    json_array_append_new(list_of(edit->json, "publishers"),
                          json_pack("{so so so}", "name", json_printable(name), "key",
                                    key_to_json(key), "apps", apps_given(edit->arguments)));
}

bool trust_add_publisher(const struct trust_edit *edit, struct error *err)
{
    const char *path = edit->arguments->operands[1], *name = flag_value(edit->arguments, "name");
    const char *slash = strrchr(path, '/'), *base = slash ? slash + 1 : path;
    const char *dot = strrchr(base, '.');
    const struct word stem = word_printf("%.*s", (int)(dot ? dot - base : NAME_BYTES), base);
    struct public_key key;

    if (!flag_given(edit->arguments, "app"))
        return error_set(err, ERR_USAGE, "name each app that the key may sign, with --app");
    if (!minisign_read_public(path, &key, err))
        return false;
    set_publisher(edit, name ? name : stem.text, &key);
    return true;
}

/* A publisher's name or id, or else the path of a public key. */
static bool find_key(json_t *json, const char *word, struct public_key *key, struct error *err)
{
    json_t *publishers = list_of(json, "publishers"), *publisher;
    size_t i;

    json_array_foreach(publishers, i, publisher) {
        *key = key_of(publisher);
        if (text_equal(word, json_string_at(publisher, "name")) ||
            strcasecmp(word, minisign_key_id(key->id).text) == 0)
            return true;
    }
    if (file_exists(word))
        return minisign_read_public(word, key, err);
    return error_set(err, ERR_NOT_FOUND,
                     "\"%.70s\" is neither a publisher nor a .pub file; \"lull trust show\" lists "
                     "the publishers",
                     word);
}

bool trust_remove_publisher(const struct trust_edit *edit, struct error *err)
{
    struct public_key key;

    return find_key(edit->json, edit->arguments->operands[1], &key, err) &&
           (drop_publisher(edit->json, &key) ||
            error_set(err, ERR_NOT_FOUND, "the key %s is not a publisher's",
                      minisign_key_id(key.id).text));
}

bool trust_revoke_key(const struct trust_edit *edit, struct error *err)
{
    struct public_key key;

    if (!find_key(edit->json, edit->arguments->operands[1], &key, err))
        return false;
    drop_publisher(edit->json, &key);
    add_once(list_of(edit->json, "revoked_keys"), key_to_json(&key));
    return true;
}

static bool read_bundle_id(const char *path, struct hash *id, struct error *err)
{
    struct text text = {0};
    const bool ok = file_read(path, MANIFEST_MAX_BYTES, &text, err);

    *id = hash_bytes(text_string(&text), text.size);
    text_free(&text);
    return ok;
}

bool trust_find_bundle(struct session *session, const char *word, struct hash *id,
                       struct error *err)
{
    const struct path manifest = path_join(word, MANIFEST_FILE);
    json_t *app = NULL;

    if (hash_parse(word, id))
        return true;
    if (file_exists(manifest.text))
        return read_bundle_id(manifest.text, id, err);
    if (!text_is_name(word))
        return error_set(err, ERR_INVALID,
                         "\"%.70s\" is not a bundle's id, a bundle's folder or an app's name",
                         word);
    const bool ok = http_get(session->http, word_printf("/apps/%s", word).text, &app, err) &&
                    json_get_hash(app, "bundle", id, err);
    if (ok)
        log_line("The server says that the latest version of %s is the bundle %s.", word,
                 hash_format(id).text);
    else if (err->code == ERR_NOT_FOUND)
        error_append(err, "; a bundle's id has 64 digits");
    json_decref(app);
    return ok;
}

bool trust_revoke_bundle(const struct trust_edit *edit, struct error *err)
{
    for (int i = 1; i < edit->arguments->operand_count; i++) {
        struct hash id;

        if (!trust_find_bundle(edit->session, edit->arguments->operands[i], &id, err))
            return false;
        add_once(list_of(edit->json, "revoked_bundles"), json_from_hash(&id));
    }
    return true;
}

bool trust_rotate_root(const struct trust_edit *edit, struct error *err)
{
    const struct public_key *former = &edit->session->trust.root;
    struct public_key successor;

    if (!minisign_read_public(edit->arguments->operands[1], &successor, err))
        return false;
    json_object_set_new(edit->json, "successor", key_to_json(&successor));
    if (flag_given(edit->arguments, "app"))
        set_publisher(edit, word_printf("root-%s", minisign_key_id(former->id).text).text, former);
    return true;
}

bool trust_read_pin(const char *word, struct hash *pin, struct error *err)
{
    return pin_parse(word + (text_starts_with(word, "pin=") ? strlen("pin=") : 0), pin) ||
           error_set(err, ERR_INVALID,
                     "\"%.70s\" is not a pin; \"lull-server link DIR --next-pin\" prints one",
                     word);
}

bool trust_rotate_pin(const struct trust_edit *edit, struct error *err)
{
    json_t *pins = list_of(edit->json, "tls_pins");

    json_array_clear(pins);
    for (int i = 1; i < edit->arguments->operand_count; i++) {
        struct hash pin;

        if (!trust_read_pin(edit->arguments->operands[i], &pin, err))
            return false;
        add_once(pins, json_string(pin_format(&pin).text));
    }
    return true;
}
