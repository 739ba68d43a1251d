/* `lull-server link`. */
#include <sys/stat.h>

#include "common/clock.h"
#include "common/log.h"
#include "db/trust.h"
#include "db/upkeep.h"
#include "server/commands.h"
#include "server/config.h"
#include "server/owner.h"
#include "server/tokens.h"
#include "server/upkeep/rotation.h"

static bool find_root(const char *folder, struct link *link, bool *is_current, struct error *err)
{
    struct trust trust = {0};
    struct db *db;
    const bool ok =
        db_open_unchanged(path_join(folder, DATABASE_FILE).text, &db, is_current, err) &&
        db_trust_load(db, &trust, err);

    db_close(db);
    link->root = trust.root;
    link->serial = trust_serial(&trust);
    trust_free(&trust);
    return ok;
}

static bool print_next_pin(const char *folder, const struct config *config, struct error *err)
{
    struct hash pin;

    if (!rotation_make_next_key(folder, config, &pin, err))
        return false;
    command_print("pin=%s", pin_format(&pin).text);
    log_line("Made the next TLS key. The server moves to it once a trust file pins it alone.");
    log_line("Next: lull trust rotate-pin pin=%s --key root.key", pin_format(&pin).text);
    return true;
}

static bool issue_admin_token(struct db *db, const char *name, struct link *link, struct error *err)
{
    struct token_row admin = {.role = TOKEN_ADMIN};
    const int64_t wall_ms = clock_wall_ms();
    struct account_row account = {0};

    if (!db_begin(db, err) ||
        (!db_account_named(db, name, &account, err) && err->code != ERR_NOT_FOUND))
        return false;
    admin.account_id = account.id;
    /* Anyone may join under any name, so this need not be the person whom the operator means. */
    if (account.id && !account.is_reserved)
        return error_set(err, ERR_CONFLICT, "%s is a volunteer's account: choose another name",
                         name);
    return (admin.account_id || db_account_add(db, name, wall_ms, &admin.account_id, err)) &&
           token_issue(db, &admin, wall_ms, link->token, err) && db_commit(db, err);
}

static bool make_admin(const char *folder, const char *name, bool is_current, struct link *link,
                       struct error *err)
{
    struct db *db = NULL;
    int lock = -1;
    /* Opening it migrates it, which must not happen under an older server. */
    const bool ok =
        (is_current || folder_lock(folder, &lock, err) ||
         error_prefix(err, "start this version's server first, to upgrade the database")) &&
        db_open(path_join(folder, DATABASE_FILE).text, DB_WRITE, &db, err) &&
        issue_admin_token(db, name, link, err);

    db_close(db);
    file_close(&lock);
    return ok;
}

static bool run(const struct arguments *arguments, struct error *err)
{
    const char *folder = arguments->operands[0], *admin = flag_value(arguments, "admin");
    struct link link = {0};
    struct text text = {0};
    struct config config;
    bool is_current;

    if (admin && !text_is_name(admin))
        return error_set(err, ERR_USAGE, "--admin is \"%.70s\", but takes " NAME_RULE, admin);
    umask(0077);
    if (!owner_act_as(folder, err) || !config_read(folder, &config, err))
        return false;
    if (flag_given(arguments, "next-pin"))
        return admin ? error_set(err, ERR_USAGE, "--next-pin and --admin do not go together")
                     : find_root(folder, &link, &is_current, err) &&
                           print_next_pin(folder, &config, err);
    if (!rotation_find_pin(folder, &config, &link, err) ||
        !find_root(folder, &link, &is_current, err) ||
        (admin && !make_admin(folder, admin, is_current, &link, err)))
        return false;
    link_add(&text, &link);
    command_print("%s", text.bytes);
    text_free(&text);
    if (admin)
        log_line("This link is secret, and is not kept. Next, as %s: lull login LINK", admin);
    return true;
}

static const struct flag flags[] = {
    {"admin", "NAME", "make a new admin link for the account NAME, adding that if need be", false},
    {"next-pin", NULL, "make the next TLS key, and print its pin in place of a link", false},
    {0},
};

const struct command link_command = {
    "link", "DIR", 1, 1, "Print the join link, for the present url and key", flags, run};
