/* Requests that wait for a batch's feed to grow. One thread compares what each has seen with what
 * the database holds, after it has arrived and after each commit that may matter: so no wake-up is
 * lost, and the writer does nothing for them but nudge. Any thread may call these. */
#pragma once

#include "db/batches.h"
#include "server/schedule/news.h"

struct request;
struct server;

/* Its holder keeps it until the request is woken. */
struct follower {
    struct request *request;
    const struct batch_row *seen;
    int64_t until_ms;
    struct follower *next;
};

struct followers;

/* Sets the server's `followers`. */
void followers_start(struct server *server);
/* Wakes everyone, and from then on nobody waits. */
void followers_close(struct followers *followers);
void followers_free(struct followers *followers);

/* Calls request_wake exactly once: when the batch has changed, at the follower's time, or within a
 * second of its caller's leaving or losing its token. */
void followers_add(struct followers *followers, struct follower *follower);
void followers_hear(struct followers *followers, const struct news *news);
