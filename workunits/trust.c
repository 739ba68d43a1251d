/* `lull trust`. A new file begins from the latest that this machine has seen the root key sign,
 * never from anything else that a server says. */
#include <inttypes.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/spelling.h"
#include "workunits/commands.h"
#include "workunits/trust_draft.h"
#include "workunits/trust_edit.h"
#include "workunits/trust_sign_again.h"

#define CHANGE_FLAGS " key out days "
#define LOST_SIGNATURES                                                                            \
    "What that key signed no longer runs: \"lull trust sign-again\" gives it another signature."

struct action {
    const char *name, *operands;
    int least_operands, most_operands;
    const char *flags; /* that it takes, each between spaces */
    trust_editor *edit;
    /* Or this. */
    bool (*run)(const struct arguments *arguments, struct session *session, struct error *err);
    const char *consequence;
};

static bool connect_to_project(const struct arguments *arguments, struct session *session,
                               struct error *err)
{
    const char *word = flag_value(arguments, "accept-pin");
    const struct trust *trust = &session->trust;
    struct pins pins = {.count = 1};

    if ((word && !trust_read_pin(word, pins.hashes, err)) ||
        !session_open(arguments, session, err) || !session_follow_trust(session, err))
        return false;
    if (word)
        http_set_pins(session->http, pins);
    if (trust_serial(trust) < trust->least_serial)
        return trust_check_current(trust, clock_wall_ms(), err);
    if (session->news.serial < trust_serial(trust))
        log_line("Warning: the server lacks trust file %" PRId64
                 ", which this machine has seen. It "
                 "was restored or taken over; \"lull trust publish\" gives it that file.",
                 trust_serial(trust));
    return true;
}

static void print_json(const struct session *session)
{
    const struct trust *trust = &session->trust;
    const int64_t expires_ms = session->news.certificate_expires_ms;
    json_t *json = json_pack(
        "{ss sI sI so ss?}", "root", minisign_format_public(&trust->root).text, "serial",
        (json_int_t)trust_serial(trust), "server_serial", (json_int_t)session->news.serial, "file",
        trust->file ? trust_file_to_json(trust->file) : json_null(), "certificate_expires",
        expires_ms ? clock_format(expires_ms).text : NULL);

    json_print(json);
    json_decref(json);
}

static bool show(const struct arguments *arguments, struct session *session, struct error *err)
{
    const struct trust *trust = &session->trust;
    const char *out = flag_value(arguments, "out");

    if (out && !trust->file)
        return error_set(err, ERR_NOT_FOUND, "this project has no trust file to write");
    if (out && file_exists(path_join(out, TRUST_FILE).text))
        return error_set(err, ERR_CONFLICT, "%s already holds a " TRUST_FILE, out);
    if (flag_given(arguments, "json"))
        print_json(session);
    else if (trust->file)
        trust_draft_describe(trust->file, command_print);
    else
        command_print("There is no trust file: agents run whatever the root key, %s, has signed.",
                      minisign_key_id(trust->root.id).text);
    session_print_warnings(session);
    return !out || trust_draft_write(out, trust->file, err);
}

static bool send_draft(struct session *session, const struct trust_file *draft, struct error *err)
{
    if (!trust_draft_send(session, draft, err))
        return false;
    log_line("Published trust file %" PRId64 ", which holds until %s.", draft->serial,
             clock_format(draft->expires_ms).text);
    session_print_warnings(session);
    return true;
}

static void print_next_step(const char *folder, const struct trust_file *draft)
{
    const struct public_key *key = trust_draft_awaits(draft);

    if (!key) {
        log_line("Next: lull trust publish %s", folder);
        return;
    }
    log_line("Next, where the key %s is: lull trust sign %s --key root.key",
             minisign_key_id(key->id).text, folder);
    log_line("Or: minisign -S -s root.key -m %s/" TRUST_FILE " -x %s/%s", folder, folder,
             key == &draft->signer ? TRUST_SIGNATURE_FILE : TRUST_SUCCESSOR_FILE);
    log_line("Then: lull trust publish %s", folder);
}

static bool check_signed(const struct trust_file *draft, struct error *err)
{
    const struct public_key *key = trust_draft_awaits(draft);

    return !key ||
           error_set(err, ERR_UNTRUSTED,
                     TRUST_FILE " is not signed as it stands by the %s key, %s. Nothing was "
                                "published",
                     key == &draft->signer ? "root" : "successor's", minisign_key_id(key->id).text);
}

static bool publish(const struct arguments *arguments, struct session *session, struct error *err)
{
    struct trust held = trust_share(&session->trust);
    struct trust_file *draft = NULL;
    bool ok;

    if (arguments->operand_count > 1)
        ok = trust_draft_read(arguments->operands[1], &draft, err) && check_signed(draft, err) &&
             send_draft(session, draft, err);
    else
        ok = held.file
                 ? send_draft(session, held.file, err)
                 : error_set(err, ERR_NOT_FOUND,
                             "this machine has seen no trust file; name a signed one's folder");
    trust_file_release(draft);
    trust_free(&held);
    return ok;
}

static bool sign(const struct arguments *arguments, struct session *session, struct error *err)
{
    const char *folder = arguments->operands[1], *key;
    struct trust_file *draft = NULL;
    const bool ok =
        flag_required(arguments, "key", &key, err) && trust_draft_read(folder, &draft, err) &&
        trust_draft_sign(arguments, draft, err) && trust_draft_write(folder, draft, err);

    (void)session;
    if (ok)
        print_next_step(folder, draft);
    trust_file_release(draft);
    return ok;
}

/* Several changes may gather in one folder, until it is signed. */
static bool begin_change(const char *out, const struct trust *trust, json_t **json,
                         struct error *err)
{
    struct trust_file *draft = NULL;
    bool ok =
        !out || !file_exists(path_join(out, TRUST_FILE).text) || trust_draft_read(out, &draft, err);
    const bool is_pending = draft && draft->serial == trust_serial(trust) + 1 &&
                            minisign_equal(&draft->signer, &trust->root) &&
                            !draft->source.signature.size &&
                            !draft->source.successor_signature.size;

    if (draft && !is_pending && !trust_holds(trust, &draft->source))
        ok = error_set(err, ERR_CONFLICT,
                       "%s holds trust file %" PRId64 ", which %s: publish it, or choose another "
                       "folder",
                       out, draft->serial,
                       draft->serial > trust_serial(trust) ? "is signed" : "is not the latest");
    if (ok)
        *json = is_pending ? trust_file_to_json(draft) : trust_edit_begin(trust, clock_wall_ms());
    trust_file_release(draft);
    return ok;
}

static bool change(const struct action *action, const struct arguments *arguments,
                   struct session *session, struct error *err)
{
    const char *out = flag_value(arguments, "out");
    struct trust_edit edit = {arguments, session, NULL};
    struct trust_file *draft = NULL;
    const bool ok = begin_change(out, &session->trust, &edit.json, err) &&
                    action->edit(&edit, err) && trust_edit_expiry(&edit, err) &&
                    trust_draft_make(edit.json, &draft, err) &&
                    trust_draft_sign(arguments, draft, err) &&
                    (out ? trust_draft_write(out, draft, err)
                         : check_signed(draft, err) && send_draft(session, draft, err));

    if (ok && action->consequence)
        log_line("%s", action->consequence);
    if (ok && out)
        print_next_step(out, draft);
    trust_file_release(draft);
    json_decref(edit.json);
    return ok;
}

static const struct action actions[] = {
    {"show", "nothing more", 0, 0, " json out ", .run = show},
    {"add-publisher", "KEY.pub", 1, 1, CHANGE_FLAGS "app name ", .edit = trust_add_publisher},
    {"remove-publisher", "NAME", 1, 1, CHANGE_FLAGS, trust_remove_publisher, NULL, LOST_SIGNATURES},
    {"revoke-key", "NAME or KEY.pub", 1, 1, CHANGE_FLAGS, trust_revoke_key, NULL, LOST_SIGNATURES},
    {"revoke-bundle", "BUNDLE...", 1, COMMAND_MAX_WORDS, CHANGE_FLAGS, .edit = trust_revoke_bundle},
    {"renew", "nothing more", 0, 0, CHANGE_FLAGS, .edit = trust_renew},
    {"rotate-root", "NEW.pub", 1, 1, CHANGE_FLAGS "app ", trust_rotate_root, NULL,
     "What the former key signed runs only for apps named with --app: \"lull trust sign-again\" "
     "gives the rest another signature."},
    {"rotate-pin", "1 to 4 pins", 1, TRUST_MAX_PINS, CHANGE_FLAGS, .edit = trust_rotate_pin},
    {"sign", "DIR", 1, 1, " key ", .run = sign},
    {"publish", "one DIR at most", 0, 1, "", .run = publish},
    {"sign-again", "BUNDLE", 1, 1, " key signed-by ", .run = trust_sign_again},
};

static bool check_usage(const struct action *action, const struct arguments *arguments,
                        struct error *err)
{
    const int count = arguments->operand_count - 1;

    if (count < action->least_operands || count > action->most_operands)
        return error_set(err, ERR_USAGE, "trust %s takes %s", action->name, action->operands);
    for (int i = 0; i < arguments->flag_count; i++) {
        const struct word name = word_printf(" %s ", arguments->flags[i].flag->name);

        if (!strstr(action->flags, name.text) && !strstr(" project accept-pin ", name.text))
            return error_set(err, ERR_USAGE, "trust %s takes no --%s", action->name,
                             arguments->flags[i].flag->name);
    }
    return !action->edit || flag_given(arguments, "key") || flag_given(arguments, "out") ||
           error_set(err, ERR_USAGE,
                     "give --out DIR to write the next trust file for signing elsewhere, or --key "
                     "root.key to sign and publish it here");
}

static bool run(const struct arguments *arguments, struct error *err)
{
    const char *name = arguments->operands[0];
    const struct action *action = actions;
    struct guess guess = {.typed = name};
    struct session session = {0};

    for (; action < actions + COUNT_OF(actions) && !text_equal(action->name, name); action++)
        guess_offer(&guess, action->name);
    if (action == actions + COUNT_OF(actions)) {
        error_record(err, ERR_USAGE, "unknown action \"%.60s\"", name);
        return guess_append(guess, err);
    }
    const bool ok = check_usage(action, arguments, err) &&
                    (action->run == sign || connect_to_project(arguments, &session, err)) &&
                    (action->edit ? change(action, arguments, &session, err)
                                  : action->run(arguments, &session, err));
    session_close(&session);
    return ok;
}

static const struct flag flags[] = {
    {"out", "DIR", "write the file there, in place of publishing it", false},
    {"key", "FILE", "sign with this secret key; rotate-root takes the old one and the new", true},
    {"days", "N", "expire that many days from now (365 for renew and a first file)", false},
    {"app", "NAME", "an app that the publisher, or the former root key, may sign", true},
    {"name", "NAME", "what to call the publisher, if not after the key's file", false},
    {"signed-by", "KEY.pub", "for sign-again: the key that has signed the server's copy", false},
    {"accept-pin", "PIN", "talk to a restored server whose TLS key has been retired", false},
    JSON_FLAG,
    {0},
};

const struct command trust_command = {
    "trust",
    "ACTION [ARGUMENT]...",
    1,
    COMMAND_MAX_WORDS,
    "Show or change which keys and bundles the project trusts\n\n"
    "  show                      the trust file\n"
    "  add-publisher KEY.pub     let a key sign the apps named with --app\n"
    "  remove-publisher NAME     stop trusting a key\n"
    "  revoke-key NAME|KEY.pub   the same, for good\n"
    "  revoke-bundle BUNDLE...   each an id, a folder, or an app for its latest version\n"
    "  renew                     put off the expiry\n"
    "  rotate-root NEW.pub       hand over to a new root key\n"
    "  rotate-pin PIN...         name the server's TLS keys\n"
    "  sign DIR                  sign what --out wrote; needs no server\n"
    "  publish [DIR]             send that, or else the latest that this machine has seen\n"
    "  sign-again BUNDLE         give a published bundle another key's signature",
    flags,
    run};
