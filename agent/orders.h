/* What the owner can have an agent do. A running agent carries an order out for them, so that they
 * need no right to its folder; otherwise the command changes the folder itself. */
#pragma once

#include "agent/folder.h"
#include "agent/pauses.h"

/* Takes over `request`. *was_running says who carried it out. */
bool orders_send(const char *folder, json_t *request, bool *was_running, struct error *err);
/* The running agent's status, or else the folder's. */
bool orders_ask_status(const char *folder, json_t **status, struct error *err);
/* The memberships, each with its link as it would be given out today. */
bool orders_ask_memberships(const char *folder, struct membership joined[AGENT_MAX_PROJECTS],
                            int *count, struct error *err);
/* Keeps a membership that is new, or one of those with its changes. */
bool orders_keep_membership(const char *folder, struct membership *membership, struct error *err);

/* The parts of carrying one out that both ways share. */
bool orders_change_pauses(struct pauses *pauses, const json_t *request, bool is_owner,
                          struct error *err);
/* An owner's pause or resume, where no agent has read the pauses yet. */
bool orders_pause_folder(const char *folder, const json_t *request, struct error *err);
bool orders_set(const char *folder, const json_t *request, struct error *err);
bool orders_list_memberships(const char *folder, json_t **reply, struct error *err);
bool orders_join(const char *folder, const json_t *request, struct error *err);
