/* Which stored files nothing needs. 002_files.sql says what makes a file loose. */
#pragma once

#include "common/hash.h"
#include "db/db.h"

/* Moves to the stored file with the next hash. Start from {0}; ERR_NOT_FOUND follows the last. */
bool db_file_following(struct db *db, struct file_ref *file, struct error *err);

/* Starts the file's grace period afresh, whether or not it is stored yet. */
bool db_file_loosen(struct db *db, const struct hash *sha256, int64_t now_clock, struct error *err);
/* Of the `most` that have been loose the longest, those that have been so since `before_clock` and
 * that no submission may still want. */
bool db_files_due(struct db *db, int64_t before_clock, int most, struct hash *due, int *count,
                  struct error *err);
/* If the file is still due and nothing refers to it, it is stored no longer, and its bytes must be
 * removed before db_file_forget. If something does, it stops being loose. */
bool db_file_condemn(struct db *db, const struct hash *sha256, int64_t before_clock,
                     bool *is_condemned, struct error *err);
bool db_file_forget(struct db *db, const struct hash *sha256, struct error *err);
