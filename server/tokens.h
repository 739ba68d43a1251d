/* Bearer tokens. The database holds only their hashes. */
#pragma once

#include "common/link.h"
#include "db/accounts.h"

bool token_issue(struct db *db, const struct token_row *holder, int64_t wall_ms,
                 char token[TOKEN_CHARACTERS + 1], struct error *err);
/* ERR_NO_LOGIN if there is no such token. */
bool token_check(struct db *db, const char *token, struct token_row *holder, struct error *err);
