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

/* The caller holds the folder's lock. Until it is closed, orders come here and wait for an answer,
 * and do not go to the folder. */
bool control_open(const char *folder, struct control **control, struct error *err);
/* Answers on a thread of its own, on which no caller can hold up another. */
void control_serve(struct control *control, control_handler *handler, void *context);
/* It may be served again, by another handler. */
void control_stop_serving(struct control *control);
/* Those who are still waiting then find that there is no agent. It may be NULL. */
void control_close(struct control *control);
/* Takes over `request`. ERR_NOT_FOUND means that no agent is running there, ERR_BUSY that it did
 * not answer in time, and ERR_FORBIDDEN that the request is only for an owner. */
bool control_ask(const char *folder, json_t *request, json_t **reply, struct error *err);
