/* The socket in the agent's folder, through which commands reach the running agent. Each
 * connection carries one JSON object each way. */
#pragma once

#include "common/json.h"

/* `is_owner` says that the caller is the agent's user, or root. */
typedef bool control_handler(void *context, const char *command, bool is_owner, json_t **reply,
                             struct error *err);

struct control;

/* Answers on a thread of its own. The caller holds the folder's lock. */
bool control_start(const char *folder, control_handler *handler, void *context,
                   struct control **control, struct error *err);
void control_stop(struct control *control);
/* Takes over `request`. ERR_NOT_FOUND means that no agent is running there. */
bool control_ask(const char *folder, json_t *request, json_t **reply, struct error *err);
