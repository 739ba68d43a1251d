/* Accounts: one for each person, with any number of hosts and tokens. */
#pragma once

#include "db/db.h"
#include "db/tokens.h"

struct account_row {
    int64_t id;
    char name[NAME_BYTES];
    bool is_reserved; /* the operator has issued a token for it, so its name is not a stranger's */
};

bool db_account_add(struct db *db, const char *name, int64_t wall_ms, int64_t *id,
                    struct error *err);
bool db_account_next_id(struct db *db, int64_t *id, struct error *err);
bool db_account_name_is_taken(struct db *db, const char *name, bool *is_taken, struct error *err);
bool db_account_name(struct db *db, int64_t id, char name[NAME_BYTES], struct error *err);
/* Ignores the case of ASCII letters. */
bool db_account_named(struct db *db, const char *name, struct account_row *account,
                      struct error *err);
