/* Replies with a file from the bucket, for clients that do not go there themselves. A thread for
 * each reply reads a little ahead of the client, and the request is parked whenever it has nothing
 * to send, so a slow store holds up no other connection. */
#pragma once

#include "server/http/request.h"

/* Only ON_CONNECTION. Honours a Range header, and replaces the request's state. */
bool relay_reply(struct request *request, const struct file_ref *file, struct error *err);
/* The same, as if the file began with `head`. */
bool relay_reply_after(struct request *request, const struct text *head,
                       const struct file_ref *file, struct error *err);
/* Yields false, with the store's failure as this caller should hear it, and logs that now and then.
 */
bool relay_store_failed(const struct request *request, struct error *err);
/* Waits for the threads, once every request has ended and the store has been interrupted. */
void relay_await_all(void);
