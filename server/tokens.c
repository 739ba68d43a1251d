#include "server/tokens.h"

#include <sodium.h>
#include <string.h>

#include "common/clock.h"

#define ID_DIGITS (2 * TOKEN_ID_BYTES)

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

bool token_has_expired(const struct token_row *token, int64_t wall_ms)
{
    return token->expires_ms && token->expires_ms <= wall_ms;
}

bool token_is_used_up(const struct token_row *token)
{
    return token->most_uses && token->use_count >= token->most_uses;
}

static bool refuse_unknown(struct db *db, const struct hash *hash, struct error *err)
{
    bool is_revoked;

    return db_token_is_revoked(db, hash, &is_revoked, err) &&
           error_set(err, ERR_NO_LOGIN,
                     is_revoked ? "that token has been revoked"
                                : "this project does not know that token");
}

bool token_check(struct db *db, const struct hash *hash, int64_t wall_ms, struct token_row *holder,
                 struct error *err)
{
    if (!db_token_find(db, hash, holder, err))
        return err->code == ERR_NOT_FOUND && refuse_unknown(db, hash, err);
    if (token_has_expired(holder, wall_ms))
        return error_set(err, ERR_NO_LOGIN, "that %s expired at %s",
                         holder->role == TOKEN_INVITE ? "invitation" : "token",
                         clock_format(holder->expires_ms).text);
    return !token_is_used_up(holder) ||
           error_set(err, ERR_NO_LOGIN, "that invitation has been used up");
}

struct word token_id(const struct hash *hash)
{
    return word_printf("%.*s", ID_DIGITS, hash_format(hash).text);
}

/* The message does not repeat the text, which may be a token given in place of its id. */
bool token_parse_id(const char *id, struct hash *hash, struct error *err)
{
    const size_t size = strlen(id);

    memset(hash, 0xff, sizeof *hash);
    return (size == (size_t)ID_DIGITS && sodium_hex2bin((unsigned char *)hash, TOKEN_ID_BYTES, id,
                                                        size, NULL, NULL, NULL) == 0) ||
           error_set(err, ERR_INVALID, "a token's id is %d hexadecimal digits", ID_DIGITS);
}

uint64_t token_key(const struct token_row *token)
{
    uint64_t key;

    memcpy(&key, &token->hash, sizeof key);
    return key;
}
