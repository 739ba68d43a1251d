/* Accounts and their tokens. */
#pragma once

#include "common/hash.h"
#include "db/db.h"

enum token_role {
    TOKEN_ADMIN,
    TOKEN_HOST,
    TOKEN_ACCOUNT, /* may add a host to its account, and no more */
};

extern const char *const token_role_names[];

struct token_row {
    enum token_role role;
    int64_t account_id, host_id;
};

bool db_account_add(struct db *db, const char *name, int64_t wall_ms, int64_t *id,
                    struct error *err);
bool db_account_next_id(struct db *db, int64_t *id, struct error *err);
bool db_account_name_is_taken(struct db *db, const char *name, bool *is_taken, struct error *err);
bool db_account_name(struct db *db, int64_t id, char name[NAME_BYTES], struct error *err);
bool db_token_add(struct db *db, const struct hash *hash, const struct token_row *token,
                  int64_t wall_ms, struct error *err);
bool db_token_find(struct db *db, const struct hash *hash, struct token_row *token,
                   struct error *err);
