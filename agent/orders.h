/* What the owner can have an agent do. A running agent carries an order out for them, so that they
 * need no right to its folder; otherwise the command changes the folder itself. */
#pragma once

#include "agent/folder.h"
#include "agent/pauses.h"

/* Takes over `request`. *was_running says who carried it out. */
bool orders_send(const char *folder, json_t *request, bool *was_running, struct error *err);
/* The running agent's status, or else the folder's. */
bool orders_ask_status(const char *folder, json_t **status, struct error *err);

/* The parts of carrying one out that both ways share. */
bool orders_change_pauses(struct pauses *pauses, const json_t *request, bool is_owner,
                          struct error *err);
bool orders_set(const char *folder, const json_t *request, struct error *err);
