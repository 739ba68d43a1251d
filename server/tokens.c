#include "server/tokens.h"

#include <sodium.h>
#include <string.h>

bool token_issue(struct db *db, const struct token_row *holder, int64_t wall_ms,
                 char token[TOKEN_CHARACTERS + 1], struct error *err)
{
    unsigned char secret[32];

    randombytes_buf(secret, sizeof secret);
    sodium_bin2base64(token, TOKEN_CHARACTERS + 1, secret, sizeof secret,
                      sodium_base64_VARIANT_URLSAFE_NO_PADDING);
    const struct hash hash = hash_bytes(token, TOKEN_CHARACTERS);
    return db_token_add(db, &hash, holder, wall_ms, err);
}

bool token_check(struct db *db, const char *token, struct token_row *holder, struct error *err)
{
    const struct hash hash = hash_bytes(token, strlen(token));

    return db_token_find(db, &hash, holder, err) ||
           (err->code == ERR_NOT_FOUND &&
            error_set(err, ERR_NO_LOGIN, "this project does not know that token"));
}
