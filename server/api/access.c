#include "server/api/access.h"

#include "db/access.h"
#include "db/bundles.h"

bool access_sees_all(const struct token_row *caller)
{
    return caller->role == TOKEN_ADMIN || (caller->role == TOKEN_READER && caller->sees_all);
}

bool access_sees_own(const struct token_row *caller)
{
    return caller->role == TOKEN_ADMIN || caller->role == TOKEN_SUBMITTER ||
           caller->role == TOKEN_READER;
}

bool access_is_insider(const struct token_row *caller, const struct batch_row *batch)
{
    return access_sees_all(caller) ||
           (access_sees_own(caller) && caller->account_id == batch->account_id);
}

static bool sees_batch(const struct token_row *caller, const struct batch_row *batch)
{
    return batch->is_public || access_is_insider(caller, batch);
}

bool access_steers(const struct token_row *caller, const struct batch_row *batch)
{
    return caller->role == TOKEN_ADMIN ||
           (caller->role == TOKEN_SUBMITTER && caller->account_id == batch->account_id);
}

bool access_sees_token(const struct token_row *caller, const struct token_row *token)
{
    return caller->role == TOKEN_ADMIN ||
           (caller->role == TOKEN_SUBMITTER && caller->account_id == token->account_id &&
            (token->role == TOKEN_SUBMITTER || (token->role == TOKEN_READER && !token->sees_all)));
}

bool access_find_batch(struct db *db, const struct token_row *caller, const char *name,
                       struct batch_row *batch, struct error *err)
{
    const bool exists = db_batch_named(db, name, batch, err);

    if (exists ? sees_batch(caller, batch) : err->code != ERR_NOT_FOUND)
        return exists;
    return error_set(err, ERR_NOT_FOUND, "there is no batch called %s%s", name,
                     access_sees_all(caller)   ? ""
                     : access_sees_own(caller) ? " that this token may see"
                                               : " that is public; a private one needs a token");
}

bool access_find_own_batch(struct db *db, const struct token_row *caller, const char *name,
                           struct batch_row *batch, struct error *err)
{
    return access_find_batch(db, caller, name, batch, err) &&
           (access_steers(caller, batch) ||
            error_set(err, ERR_FORBIDDEN, "%s is another account's batch", name));
}

bool access_find_file(struct db *db, const struct token_row *caller, const struct hash *sha256,
                      int64_t *size_bytes, struct error *err)
{
    bool has_file = true;

    if (caller->role != TOKEN_ADMIN &&
        !db_account_has_file(db, caller->account_id, sha256, &has_file, err))
        return false;
    return has_file ? db_file_size(db, sha256, size_bytes, err)
                    : error_set(err, ERR_NOT_FOUND, "there is no such file");
}

bool access_has_file(struct db *db, const struct token_row *caller, const struct file_ref *file,
                     bool *has_file, struct error *err)
{
    int64_t size_bytes;
    const bool is_found = access_find_file(db, caller, &file->sha256, &size_bytes, err);

    *has_file = is_found && size_bytes == file->size_bytes;
    return is_found || err->code == ERR_NOT_FOUND;
}
