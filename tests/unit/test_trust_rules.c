/* The edges of the trust file's format, and of the decisions that rest on it. */
#include "tests/unit/support.h"

#include "common/trust.h"

#define EXPIRY_MS INT64_C(1896091200000) /* 2030-01-31T12:00:00Z */

/* Signs the least file, with `changes`, and offers it to `trust`. */
static bool offer(struct trust *trust, const struct secret_key *key, json_t *changes,
                  struct error *err)
{
    const struct public_key root = minisign_public_of(key);
    json_t *json = support_json(
        "{'type':'lull-trust','format':1,'serial':2,'expires':'2030-01-31T12:00:00Z'}");
    struct signed_trust source = {0};

    json_object_set_new(json, "root", json_string(minisign_format_public(&root).text));
    json_object_update_new(json, changes);
    json_add_text(&source.text, json);
    minisign_sign(key, &source.text, "test", &source.signature);
    const bool ok = trust_advance(trust, &source, err);
    signed_trust_free(&source);
    json_decref(json);
    return ok;
}

static struct trust new_root(struct secret_key *key)
{
    struct error err;

    assert_true(minisign_generate(key, &err));
    return (struct trust){.root = minisign_public_of(key)};
}

static void a_trust_file_with_a_flaw_is_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {"{'serial':0}", "serial"},
        {"{'expires':'2030-02-31T12:00:00Z'}", "expires"},
        {"{'expires':'2030-01-31'}", "expires"},
        {"{'successor':null}", "successor"},
        {"{'publishers':[{'name':'a','key':'','apps':['a'],'until':1}]}", "until"},
        {"{'revoked_bundles':['dd07']}", "revoked_bundles[0]"},
        {"{'revoked_keys':[7]}", "revoked_keys[0]"},
        {"{'tls_pins':['a','b','c','d','e']}", "tls_pins"},
    };
    struct secret_key key;
    struct trust trust = new_root(&key);
    struct error err;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(offer(&trust, &key, support_json(cases[i][0]), &err));
        support_assert_contains(err.message, cases[i][1]);
        assert_null(trust.file);
    }
    assert_false(
        offer(&trust, &key,
              json_pack("{s[s]}", "revoked_keys", minisign_format_public(&trust.root).text), &err));
    support_assert_contains(err.message, "cannot be a revoked key");
}

static void a_file_holds_until_its_expiry_and_is_warned_of_60_days_before(void **state)
{
    struct secret_key key;
    struct trust trust = new_root(&key);
    struct error err;

    (void)state;
    assert_true(offer(&trust, &key, json_object(), &err));
    assert_true(trust_check_current(&trust, EXPIRY_MS - 1, &err));
    assert_false(trust_check_current(&trust, EXPIRY_MS, &err));
    assert_false(trust_warns_of("it", EXPIRY_MS, EXPIRY_MS - 60 * DAY_MS - 1, &err));
    assert_true(trust_warns_of("it", EXPIRY_MS, EXPIRY_MS - 60 * DAY_MS, &err));
    assert_string_equal(err.message, "it expires on 2030-01-31T12:00:00Z, within 60 days");
    trust_free(&trust);
}

static void a_links_pin_is_retired_only_by_a_later_file(void **state)
{
    const struct hash pinned = {{2}};
    struct link link = {.serial = 2, .has_pin = true, .pin = {{1}}};
    struct secret_key key;
    struct trust trust = new_root(&key);
    struct error err;

    (void)state;
    assert_true(
        offer(&trust, &key, json_pack("{s[s]}", "tls_pins", pin_format(&pinned).text), &err));
    assert_int_equal(trust_pins(&trust, &link).count, 2);
    link.serial = 1;
    const struct pins pins = trust_pins(&trust, &link);
    assert_true(pins.count == 1 && pins_have(&pins, &pinned));
    const struct link renewed = trust_renew_link(&trust, &link);
    assert_true(renewed.serial == 2 && hash_equal(&renewed.pin, &pinned));
    link.has_pin = false;
    assert_int_equal(trust_pins(&trust, &link).count, 0);
    trust_free(&trust);
}

RUN_TESTS(cmocka_unit_test(a_trust_file_with_a_flaw_is_refused_by_name),
          cmocka_unit_test(a_file_holds_until_its_expiry_and_is_warned_of_60_days_before),
          cmocka_unit_test(a_links_pin_is_retired_only_by_a_later_file))
