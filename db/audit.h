/* The audit log. The database itself refuses to change or delete what an entry says. */
#pragma once

#include "db/db.h"

#define AUDIT_TEXT_BYTES 512

/* Names and not ids, so that an entry says the same whatever happens to its account or token. */
struct audit_row {
    int64_t id, at_ms;
    char account[NAME_BYTES], role[NAME_BYTES], token[NAME_BYTES], address[NAME_BYTES];
    char action[AUDIT_TEXT_BYTES];
    int status; /* 0 until the action has ended */
    char detail[AUDIT_TEXT_BYTES];
};

/* Adds the entry without its status and detail, and sets its id. */
bool db_audit_begin(struct db *db, struct audit_row *entry, struct error *err);
bool db_audit_end(struct db *db, const struct audit_row *entry, struct error *err);
/* The newest entry that is older than `id`. */
bool db_audit_before(struct db *db, int64_t id, struct audit_row *entry, struct error *err);
