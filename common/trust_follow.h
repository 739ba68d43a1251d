/* Following a project's trust files from a link. A folder keeps the latest file that each root key
 * has signed, so that the chain from any link can be checked again, and nobody goes back. */
#pragma once

#include "common/http.h"
#include "common/trust.h"

/* What a server says of itself, unsigned. */
struct trust_news {
    int64_t serial;
    int64_t certificate_expires_ms; /* 0 if it has none */
};

/* Advances through what the folder holds. A file that is damaged or too new is an error. */
bool trust_recall(const char *folder, struct trust *trust, struct error *err);
/* One of that folder's files, unchecked. */
bool trust_read_kept(const char *path, struct signed_trust *source, struct error *err);
/* Keeps the file that `trust` has just taken. */
bool trust_keep(const char *folder, const struct trust *trust, struct error *err);
/* Advances through what the server has, and keeps each step, unless `folder` is NULL. It sends no
 * token, and goes on past a TLS key that is not pinned: the files vouch for themselves. After a
 * failure, `trust` has got as far as it could. */
bool trust_fetch(struct http *http, const char *folder, struct trust *trust,
                 struct trust_news *news, struct error *err);
/* A connection that looks for a later trust file whenever the server's TLS key is not one that it
 * knows. `folder` may be NULL. */
struct http *trust_connect(const struct link *link, const char *folder);
