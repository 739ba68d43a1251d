/* A trust file on its way to the server: shown, signed, kept in a folder, and sent. The folder has
 * trust.json, and once that is signed, trust.json.minisig and perhaps trust.json.successor.minisig.
 */
#pragma once

#include "workunits/session.h"

#define TRUST_SIGNATURE_FILE TRUST_FILE ".minisig"
#define TRUST_SUCCESSOR_FILE TRUST_FILE ".successor.minisig"

bool trust_draft_make(const json_t *json, struct trust_file **draft, struct error *err);
bool trust_draft_read(const char *folder, struct trust_file **draft, struct error *err);
bool trust_draft_write(const char *folder, const struct trust_file *draft, struct error *err);
/* Says all that the file says, a line at a time. */
void trust_draft_describe(const struct trust_file *file, void (*print)(const char *format, ...));
/* Shows it, and signs it with each --key. */
bool trust_draft_sign(const struct arguments *arguments, struct trust_file *draft,
                      struct error *err);
/* The key whose signature it still needs, or NULL. */
const struct public_key *trust_draft_awaits(const struct trust_file *draft);
/* The session must have followed the trust file. This machine then keeps the draft as the latest.
 */
bool trust_draft_send(struct session *session, const struct trust_file *draft, struct error *err);
