/* The socket in the agent's folder, through which commands reach the running agent. Each
 * connection carries one JSON object each way. Whoever can enter the folder can connect. */
#pragma once

#include <sys/types.h>

#include "common/json.h"

struct caller {
    uid_t uid;
    pid_t pid;     /* 0 if it is in another namespace */
    bool is_owner; /* the agent's user, root, or one of the group lull */
};

typedef bool control_handler(void *context, const json_t *request, const struct caller *caller,
                             json_t **reply, struct error *err);

struct control;

/* Answers on a thread of its own, on which no caller can hold up another. The caller holds the
 * folder's lock. */
bool control_start(const char *folder, control_handler *handler, void *context,
                   struct control **control, struct error *err);
void control_stop(struct control *control);
/* Takes over `request`. ERR_NOT_FOUND means that no agent is running there, and
 * ERR_FORBIDDEN that the request is only for an owner. */
bool control_ask(const char *folder, json_t *request, json_t **reply, struct error *err);
