#include <string.h>

#include "common/file.h"
#include "common/log.h"
#include "workunits/commands.h"
#include "workunits/password.h"

static bool write_keys(const char *secret_path, const char *public_path, const char *password,
                       struct error *err)
{
    struct text secret_file = {0}, public_file = {0};
    struct secret_key key;
    bool ok =
        minisign_generate(&key, err) && minisign_add_secret(&secret_file, &key, password, err);

    if (ok) {
        const struct public_key public_key = minisign_public_of(&key);

        minisign_add_public(&public_file, &public_key);
        ok = file_write(secret_path, secret_file.bytes, secret_file.size, 0600, err) &&
             file_write(public_path, public_file.bytes, public_file.size, 0644, err);
    }
    explicit_bzero(&key, sizeof key);
    text_free(&secret_file);
    text_free(&public_file);
    return ok;
}

static void print_next_step(const char *publisher, const char *public_path)
{
    if (publisher) {
        log_line("Keep %s.key to yourself, and give the .pub file to whoever has the root key.",
                 publisher);
        log_line("Next, for them: lull trust add-publisher %s --app APP --key root.key",
                 public_path);
        return;
    }
    log_line("Keep root.key off the server, and keep a copy: volunteers run only what it signs.");
    log_line("Next: lull-server init PROJECT_DIR --root-key %s --url https://HOST:PORT",
             public_path);
}

static bool run(const struct arguments *arguments, struct error *err)
{
    const char *folder = arguments->operands[0], *publisher = flag_value(arguments, "publisher");
    const char *name = publisher ? publisher : "root";
    const struct path secret_path = path_join(folder, word_printf("%s.key", name).text),
                      public_path = path_join(folder, word_printf("%s.pub", name).text);
    struct text password = {0};

    if (!text_is_name(name))
        return error_set(err, ERR_USAGE, "--publisher is \"%.70s\", but takes " NAME_RULE, name);
    if (file_exists(secret_path.text) || file_exists(public_path.text))
        return error_set(err, ERR_CONFLICT,
                         "%s already holds a %s key, and that is never overwritten", folder, name);
    const bool ok = (flag_given(arguments, "no-password") || password_choose(&password, err)) &&
                    folder_make(folder, 0700, err) &&
                    write_keys(secret_path.text, public_path.text, password.bytes, err);
    if (password.bytes)
        explicit_bzero(password.bytes, password.size);
    text_free(&password);
    if (!ok)
        return false;
    log_line("Wrote %s and %s.", secret_path.text, public_path.text);
    print_next_step(publisher, public_path.text);
    return true;
}

static const struct flag flags[] = {
    {"publisher", "NAME", "make a publisher's key, NAME.key and NAME.pub", false},
    {"no-password", NULL, "leave the secret key unencrypted", false},
    {0},
};

const struct command keygen_command = {
    "keygen", "DIR", 1, 1, "Make a project's root key, or a publisher's key", flags, run};
