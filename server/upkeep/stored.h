/* Stored files, as the upkeep commands read them: always against their size and hash. */
#pragma once

#include "db/db.h"
#include "server/files/store.h"

/* Where stored_copy writes at first, beside its target. */
#define STORED_DRAFT_FILE "draft"

/* For a command that writes to a project: it must be the caller's own, and stopped. */
bool stored_claim_project(const char *folder, int *lock, struct error *err);

typedef bool stored_visitor(void *context, const struct file_ref *file, struct error *err);
/* Visits each file that the database lists, until a visit fails. No read stays open meanwhile. */
bool stored_each(struct db *db, stored_visitor *visit, void *context, struct error *err);

bool stored_verify(struct store *store, const struct file_ref *file, struct error *err);
/* The copy appears at `path`, and on disk, only if it is sound. */
bool stored_copy(struct store *store, const struct file_ref *file, const char *path,
                 struct error *err);
/* Whether one of those two failed because the file is missing or damaged. */
bool stored_is_lost(const struct error *err);
