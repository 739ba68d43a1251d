/* Bearer tokens. The database holds only their hashes. */
#pragma once

#include "common/link.h"
#include "db/accounts.h"

bool token_issue(struct db *db, const struct token_row *holder, int64_t wall_ms,
                 char token[TOKEN_CHARACTERS + 1], struct error *err);
/* ERR_NO_LOGIN, with the reason, unless the token with that hash is good at that time. */
bool token_check(struct db *db, const struct hash *hash, int64_t wall_ms, struct token_row *holder,
                 struct error *err);
bool token_has_expired(const struct token_row *token, int64_t wall_ms);
bool token_is_used_up(const struct token_row *token);

struct word token_id(const struct hash *hash);
/* Gives the greatest hash that has that id. */
bool token_parse_id(const char *id, struct hash *hash, struct error *err);
/* Tells tokens apart in a table of rates. */
uint64_t token_key(const struct token_row *token);
