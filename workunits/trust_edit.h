/* The changes that `lull trust` makes to a trust file's JSON. trust_file_parse checks the outcome.
 */
#pragma once

#include "workunits/session.h"

struct trust_edit {
    const struct arguments *arguments; /* the first operand is the action */
    struct session *session;
    json_t *json;
};

typedef bool trust_editor(const struct trust_edit *edit, struct error *err);

trust_editor trust_add_publisher, trust_remove_publisher, trust_revoke_key, trust_revoke_bundle,
    trust_renew, trust_rotate_root, trust_rotate_pin;

/* The file that follows the one that `trust` holds, before any change. */
json_t *trust_edit_begin(const struct trust *trust, int64_t wall_ms);
/* Takes --days, if it was given. */
bool trust_edit_expiry(const struct trust_edit *edit, struct error *err);
/* From a bundle's id, a bundle's folder, or an app's name for its latest version. */
bool trust_find_bundle(struct session *session, const char *word, struct hash *id,
                       struct error *err);
/* With or without "pin=" before it. */
bool trust_read_pin(const char *word, struct hash *pin, struct error *err);
