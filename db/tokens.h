/* Tokens, by their hashes. */
#pragma once

#include "common/hash.h"
#include "db/db.h"

/* A token's id is this much of its hash: so it is no secret, and outlasts a restore. */
#define TOKEN_ID_BYTES 8
#define TOKEN_LABEL_BYTES 128

enum token_role {
    TOKEN_NONE, /* first, so that a caller who has shown nothing can do nothing */
    TOKEN_ADMIN,
    TOKEN_SUBMITTER,
    TOKEN_READER,
    TOKEN_MONITOR, /* may read the metrics, and no more */
    TOKEN_INVITE,  /* may make an account, and no more */
    TOKEN_ACCOUNT, /* may add a host to its account, and no more */
    TOKEN_HOST,
};

extern const char *const token_role_names[];

struct token_row {
    enum token_role role;
    int64_t account_id, host_id;
    bool is_issued;               /* as opposed to given by joining; an admin's always is */
    bool sees_all;                /* a reader of every account's batches */
    int64_t expires_ms;           /* on the wall clock; 0 is never */
    int64_t most_uses, use_count; /* of an invite; 0 is any number */
    char label[TOKEN_LABEL_BYTES];
    /* Only read. */
    struct hash hash;
    int64_t created_ms;
};

/* An issued token reserves its account. */
bool db_token_add(struct db *db, const struct hash *hash, const struct token_row *token,
                  int64_t wall_ms, struct error *err);
bool db_token_find(struct db *db, const struct hash *hash, struct token_row *token,
                   struct error *err);
/* The same by only the first TOKEN_ID_BYTES of `id`. */
bool db_token_find_id(struct db *db, const struct hash *id, struct token_row *token,
                      struct error *err);
bool db_token_count_use(struct db *db, const struct hash *hash, struct error *err);

enum token_scope {
    TOKENS_ISSUED,     /* of every account */
    TOKENS_OF_ACCOUNT, /* its hosts' too */
    TOKENS_OF_PERSON,  /* an account's, without its hosts' */
    TOKENS_OF_HOST,
};

/* Moves to the token with the next hash, among those of the account or host `holder_id`. Start
 * from {0}; ERR_NOT_FOUND follows the last. */
bool db_token_following(struct db *db, enum token_scope scope, int64_t holder_id,
                        struct token_row *token, struct error *err);
bool db_tokens_count_of_person(struct db *db, int64_t account_id, int64_t *count,
                               struct error *err);
/* Deletes an account's tokens that have expired or are used up. */
bool db_tokens_drop_spent(struct db *db, int64_t account_id, int64_t wall_ms, struct error *err);
/* Whether there is an admin token that never expires. */
bool db_tokens_have_admin(struct db *db, bool *has_admin, struct error *err);

/* A host's leases end with its token. */
bool db_token_revoke(struct db *db, const struct hash *hash, int64_t wall_ms, struct error *err);
bool db_token_is_revoked(struct db *db, const struct hash *hash, bool *is_revoked,
                         struct error *err);
