/* Becoming a project's host: the talk with its server. Nothing here writes to the folder. */
#pragma once

#include "agent/folder.h"

/* The role of the link's token, or "" if it has none. A researcher's is refused. Here and below, a
 * server that is busy is waited for as it asks, for up to `patience_ms`. */
bool enrol_ask_role(const struct link *link, int64_t patience_ms, struct word *role,
                    struct error *err);
/* The link's project among those that are joined, or else a blank place after them. Their links
 * must be as memberships_read_present gives them. */
bool enrol_find_place(struct membership joined[AGENT_MAX_PROJECTS], int count,
                      const struct link *link, struct membership **membership, struct error *err);
/* Fills a blank membership in, or renews one. `name`, for a new account, may be NULL. */
bool enrol_host(const struct link *link, const char *name, int64_t patience_ms,
                struct membership *membership, struct error *err);
/* Takes the value of --allow. NULL changes nothing. */
bool enrol_read_allowed(const char *allowed, struct membership *membership, struct error *err);
