/* What a caller may do with a batch, a file or a token, once its role has been let onto the route.
 * What it may not see is refused in the very words that are used for what does not exist. */
#pragma once

#include "db/batches.h"
#include "db/tokens.h"

bool access_sees_all(const struct token_row *caller);
/* Whether it sees the private batches of its own account. */
bool access_sees_own(const struct token_row *caller);
/* Whether it would see the batch if that were private. Only those see work in progress. */
bool access_is_insider(const struct token_row *caller, const struct batch_row *batch);
bool access_steers(const struct token_row *caller, const struct batch_row *batch);
/* Whether it may list the token, and revoke it. */
bool access_sees_token(const struct token_row *caller, const struct token_row *token);

bool access_find_batch(struct db *db, const struct token_row *caller, const char *name,
                       struct batch_row *batch, struct error *err);
/* The same, for changing it. Call it in the change, since a name may pass to another batch. */
bool access_find_own_batch(struct db *db, const struct token_row *caller, const char *name,
                           struct batch_row *batch, struct error *err);
/* As db_file_size, for an admin or a submitter. */
bool access_find_file(struct db *db, const struct token_row *caller, const struct hash *sha256,
                      int64_t *size_bytes, struct error *err);
/* Whether access_find_file finds it, with that size. */
bool access_has_file(struct db *db, const struct token_row *caller, const struct file_ref *file,
                     bool *has_file, struct error *err);
