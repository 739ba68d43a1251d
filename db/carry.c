#include "db/carry.h"

#include <stdlib.h>

#include "db/bars.h"
#include "db/query.h"
#include "db/tokens.h"

static bool carry_each(struct rows rows, struct db *to,
                       bool (*carry)(struct rows *rows, struct db *to, struct error *err),
                       struct error *err)
{
    struct error unused;
    bool ok = true;

    while (ok && rows_next(&rows))
        ok = carry(&rows, to, err);
    return rows_end(&rows, ok ? err : &unused) && ok;
}

static bool carry_revoked(struct rows *rows, struct db *to, struct error *err)
{
    struct hash hash;

    rows_fixed(rows, &hash, sizeof hash);
    return db_token_revoke(to, &hash, rows_int(rows), err);
}

static bool carry_terms(struct db *from, struct db *to, struct error *err)
{
    struct token_row token = {0};

    while (db_token_following(from, TOKENS_ISSUED, 0, &token, err))
        if (!query_run(to,
                       "UPDATE token SET is_issued = 1, label = ?2, expires_ms = ?3, "
                       "use_count = max(use_count, ?4) WHERE sha256 = ?1",
                       WITH(HASH(&token.hash), TEXT(token.label), INT(token.expires_ms),
                            INT(token.use_count)),
                       err) ||
            !query_run(to,
                       "UPDATE account SET is_reserved = 1 "
                       "WHERE id = (SELECT account_id FROM token WHERE sha256 = ?)",
                       WITH(HASH(&token.hash)), err))
            return false;
    return err->code == ERR_NOT_FOUND;
}

static bool carry_revocations(struct db *from, struct db *to, struct error *err)
{
    bool has_roles;

    return query_exists(from, "SELECT 1 FROM sqlite_schema WHERE name = 'revoked_token'", NULL,
                        &has_roles, err) &&
           (!has_roles ||
            (carry_each(query(from, "SELECT sha256, revoked_ms FROM revoked_token", NULL), to,
                        carry_revoked, err) &&
             carry_terms(from, to, err)));
}

/* A token of `from`, with its holder. The texts are those of the current row. */
struct member {
    struct hash token;
    const char *role, *account_name, *host_name;
    int64_t token_ms, account_id, account_ms, host_id, host_ms;
};

static bool carry_account(struct db *to, const struct member *member, bool *is_there,
                          struct error *err)
{
    const struct bound *values =
        WITH(INT(member->account_id), TEXT(member->account_name), INT(member->account_ms));

    return query_run(to, "INSERT OR IGNORE INTO account (id, name, created_ms) VALUES (?, ?, ?)",
                     values, err) &&
           query_exists(to, "SELECT 1 FROM account WHERE id = ? AND name = ? AND created_ms = ?",
                        values, is_there, err);
}

/* A host has one token. So a host that is there already, without this one, is another. */
static bool carry_host(struct db *to, const struct member *member, bool *is_there,
                       struct error *err)
{
    const bool ok = query_run(
        to, "INSERT OR IGNORE INTO host (id, account_id, name, joined_ms) VALUES (?, ?, ?, ?)",
        WITH(INT(member->host_id), INT(member->account_id), TEXT(member->host_name),
             INT(member->host_ms)),
        err);

    *is_there = sqlite3_changes(to->handle) == 1;
    return ok;
}

static bool carry_member(struct db *to, const struct member *member, struct carried_hosts *hosts,
                         struct error *err)
{
    bool is_known, has_holder;

    if (!query_exists(to, "SELECT 1 FROM token WHERE sha256 = ?", WITH(HASH(&member->token)),
                      &is_known, err))
        return false;
    if (is_known)
        return true;
    if (!carry_account(to, member, &has_holder, err) ||
        (has_holder && member->host_id && !carry_host(to, member, &has_holder, err)))
        return false;
    if (member->host_id)
        ++*(has_holder ? &hosts->kept_count : &hosts->lost_count);
    return !has_holder ||
           query_run(to,
                     "INSERT INTO token (sha256, role, account_id, host_id, created_ms) "
                     "VALUES (?, ?, ?, ?, ?)",
                     WITH(HASH(&member->token), TEXT(member->role), INT(member->account_id),
                          INT_OR_NULL(member->host_id), INT(member->token_ms)),
                     err);
}

static bool carry_members(struct db *from, struct db *to, struct carried_hosts *hosts,
                          struct error *err)
{
    struct rows rows = query(from,
                             "SELECT sha256, role, token.created_ms, account.id, account.name, "
                             "account.created_ms, host.id, host.name, joined_ms FROM token "
                             "JOIN account ON account.id = token.account_id "
                             "LEFT JOIN host ON host.id = token.host_id "
                             "WHERE role = 'account' OR (role = 'host' AND host.id IS NOT NULL)",
                             NULL);
    struct member member;
    struct error unused;
    bool ok = true;

    while (ok && rows_next(&rows)) {
        rows_fixed(&rows, &member.token, sizeof member.token);
        member.role = rows_text(&rows);
        member.token_ms = rows_int(&rows);
        member.account_id = rows_int(&rows);
        member.account_name = rows_text(&rows);
        member.account_ms = rows_int(&rows);
        member.host_id = rows_int(&rows);
        member.host_name = rows_text(&rows);
        member.host_ms = rows_int(&rows);
        ok = carry_member(to, &member, hosts, err);
    }
    return rows_end(&rows, ok ? err : &unused) && ok;
}

static bool carry_sequence(struct rows *rows, struct db *to, struct error *err)
{
    const char *table = rows_text(rows);
    const struct bound *values = WITH(TEXT(table), INT(rows_int(rows)));

    return query_run(to, "DELETE FROM sqlite_sequence WHERE name = ? AND seq < ?", values, err) &&
           query_run(to,
                     "INSERT INTO sqlite_sequence SELECT ?1, ?2 "
                     "WHERE ?1 NOT IN (SELECT name FROM sqlite_sequence)",
                     values, err);
}

bool db_carry_fleet(struct db *from, struct db *to, struct carried_hosts *hosts, struct error *err)
{
    return carry_each(query(from, "SELECT name, seq FROM sqlite_sequence", NULL), to,
                      carry_sequence, err) &&
           carry_members(from, to, hosts, err) && carry_revocations(from, to, err);
}

static bool recall_all(struct db *to, const struct suspects *suspects, int64_t bar_id,
                       struct error *err)
{
    struct project_row project;

    return db_project_get(to, &project, err) &&
           db_recall_add(to, &(struct recall_row){0, *suspects, 0, project.last_stamp, bar_id},
                         err);
}

/* A bar that it had already finds nothing more to recall. */
static bool carry_bars(struct db *from, struct db *to, struct error *err)
{
    struct bar_row *bars;
    int count;
    bool ok = db_bars(from, &bars, &count, err) &&
              query_script(to, "DELETE FROM bar; DELETE FROM recall WHERE bar_id", err);

    for (int i = 0; ok && i < count; i++)
        ok = db_bar_add(to, &bars[i], err) && recall_all(to, &bars[i].suspects, bars[i].id, err);
    free(bars);
    return ok;
}

static bool carry_referee(struct rows *rows, struct db *to, struct error *err)
{
    return query_run(to, "UPDATE host SET is_referee = 1 WHERE id = ?", WITH(INT(rows_int(rows))),
                     err);
}

static bool carry_catch(struct rows *rows, struct db *to, struct error *err)
{
    const int64_t host_id = rows_int(rows), caught_count = rows_int(rows), left = rows_int(rows);
    const char *uuid = rows_text(rows);
    struct suspects caught = {0};

    return query_int(to,
                     "UPDATE device SET caught_count = ?3, probation_left = ?4, streak = 0 "
                     "WHERE host_id = ?1 AND uuid = ?2 AND caught_count < ?3 RETURNING id",
                     WITH(INT(host_id), TEXT(uuid), INT(caught_count), INT(left)),
                     &caught.device_id, err) &&
           (!caught.device_id || (recall_all(to, &caught, 0, err) &&
                                  query_run(to,
                                            "UPDATE account SET confirmed_count = 0, is_caught = 1 "
                                            "WHERE id = (SELECT account_id FROM host WHERE id = ?)",
                                            WITH(INT(host_id)), err)));
}

bool db_carry_blame(struct db *from, struct db *to, struct error *err)
{
    bool has_blame;

    if (!query_exists(from, "SELECT 1 FROM sqlite_schema WHERE name = 'bar'", NULL, &has_blame,
                      err))
        return false;
    return !has_blame ||
           (carry_bars(from, to, err) &&
            query_run(to, "UPDATE host SET is_referee = 0 WHERE is_referee", NULL, err) &&
            carry_each(query(from, "SELECT id FROM host WHERE is_referee", NULL), to, carry_referee,
                       err) &&
            carry_each(query(from,
                             "SELECT host_id, caught_count, probation_left, uuid FROM device "
                             "WHERE caught_count > 0",
                             NULL),
                       to, carry_catch, err));
}
