#include "common/trust_follow.h"

#include <inttypes.h>

#include "common/file.h"
#include "common/protocol.h"

#define KEPT_FORMAT 1
#define FETCH_LIMIT_MS 120000
#define LATEST_SECONDS INT64_C(253402300799) /* the end of the year 9999 */

static struct path kept_path(const char *folder, const struct public_key *root)
{
    const struct hash name = hash_bytes(root, sizeof *root);

    return path_printf("%s/%.32s.json", folder, hash_format(&name).text);
}

bool trust_read_kept(const char *path, struct signed_trust *source, struct error *err)
{
    json_t *json;
    const bool ok =
        json_read_file(path, TRUST_SIGNED_MAX_BYTES, &json, err) &&
        ((json_check_format(json, KEPT_FORMAT, err) && signed_trust_from_json(json, source, err)) ||
         error_prefix(err, "%s", path));

    json_decref(json);
    return ok;
}

/* A hand-over is kept under both of its keys, so it may be read twice. */
bool trust_recall(const char *folder, struct trust *trust, struct error *err)
{
    for (;;) {
        const struct public_key root = trust->root;
        const struct path path = kept_path(folder, &root);
        struct signed_trust source = {0};
        const bool ok = trust_read_kept(path.text, &source, err) &&
                        (trust_holds(trust, &source) || trust_advance(trust, &source, err) ||
                         error_prefix(err, "%s", path.text));

        signed_trust_free(&source);
        if (!ok)
            return err->code == ERR_NOT_FOUND || err->code == ERR_CONFLICT;
        if (minisign_equal(&root, &trust->root))
            return true;
    }
}

bool trust_keep(const char *folder, const struct trust *trust, struct error *err)
{
    const struct trust_file *file = trust->file;
    json_t *json = signed_trust_to_json(&file->source);

    json_object_set_new(json, "format", json_integer(KEPT_FORMAT));
    const bool ok = folder_make(folder, 0700, err) &&
                    json_write_file(kept_path(folder, &file->signer).text, json, 0600, err) &&
                    (!file->has_successor ||
                     json_write_file(kept_path(folder, &file->root).text, json, 0600, err));
    json_decref(json);
    return ok || error_prefix(err, "cannot keep the trust file");
}

static bool ask(struct http *http, const struct public_key *root, json_t **reply, struct error *err)
{
    const struct word path = word_printf("/trust?root=%s", minisign_key_id(root->id).text);
    struct http_call call = {.path = path.text,
                             .limit_ms = FETCH_LIMIT_MS,
                             .json_limit_bytes = TRUST_SIGNED_MAX_BYTES,
                             .is_anonymous = true};
    bool ok = http_fetch_json(http, call, reply, err);

    if (!ok && http_met_wrong_pin(http)) {
        call.takes_any_key = true;
        ok = http_fetch_json(http, call, reply, err);
    }
    /* A server from before trust files has no such route. */
    return ok || err->code == ERR_NOT_FOUND;
}

static struct trust_news read_news(const json_t *reply)
{
    const int64_t seconds = json_integer_at(reply, "certificate_expires");

    return (struct trust_news){GREATER(json_integer_at(reply, "serial"), 0),
                               1000 * LESSER(GREATER(seconds, 0), LATEST_SECONDS)};
}

static bool fetch_step(struct http *http, const char *folder, struct trust *trust,
                       struct trust_news *news, struct error *err)
{
    struct signed_trust offered = {0};
    json_t *reply;

    if (!ask(http, &trust->root, &reply, err))
        return false;
    *news = read_news(reply);
    const bool ok =
        news->serial <= trust_serial(trust) || news->serial < trust->least_serial ||
        (signed_trust_from_json(reply, &offered, err) && trust_advance(trust, &offered, err) &&
         (!folder || trust_keep(folder, trust, err)));
    signed_trust_free(&offered);
    json_decref(reply);
    return ok;
}

/* Each round but the last takes a later file that a root key has signed, so this ends. */
bool trust_fetch(struct http *http, const char *folder, struct trust *trust,
                 struct trust_news *news, struct error *err)
{
    int64_t before;

    *news = (struct trust_news){0};
    do {
        before = trust_serial(trust);
        if (!fetch_step(http, folder, trust, news, err))
            return false;
    } while (before < trust_serial(trust) && trust_serial(trust) < news->serial);
    return true;
}

struct follower {
    struct link link;
    struct path folder; /* or empty */
};

/* What goes wrong here leaves the pins as they were, and then the call says that they differ. */
static void set_pins(struct http *http, const struct follower *follower, bool asks)
{
    const char *folder = follower->folder.text[0] ? follower->folder.text : NULL;
    struct trust trust = trust_from_link(&follower->link);
    struct trust_news news;
    struct error unused;

    if ((!folder || trust_recall(folder, &trust, &unused)) && asks)
        trust_fetch(http, folder, &trust, &news, &unused);
    http_set_pins(http, trust_pins(&trust, &follower->link));
    trust_free(&trust);
}

static void look_for_pins(struct http *http, void *follower)
{
    set_pins(http, follower, true);
}

struct http *trust_connect(const struct link *link, const char *folder)
{
    const struct follower follower = {*link, path_printf("%s", folder ? folder : "")};
    struct http *http = http_open(link);

    set_pins(http, &follower, false);
    http_on_wrong_pin(http, look_for_pins, memory_copy(&follower, sizeof follower));
    return http;
}
