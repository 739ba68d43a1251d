/* An upload that goes straight to the bucket. The client can only add parts, each of a signed
 * length, to a multipart upload of a key under staging/. The server completes that, after which
 * no URL of the client's can change the object; only then does it hash it and copy it to files/.
 * A note of the upload is kept, and locked, as a staged file. */
#pragma once

#include "server/files/multipart.h"
#include "server/files/staged.h"

struct landing {
    struct s3 *s3;
    const char *name;
    struct staged note;
    struct file_ref file;
    struct multipart upload; /* its key is "" until it has begun */
};

/* Reaches no network. ERR_BUSY if another request has the name. Call landing_close whatever
 * happens. */
bool landing_open(struct store *store, const char *name, struct landing *landing,
                  struct error *err);
void landing_close(struct landing *landing);
/* Begins, or looks how far it has come. *plan tells the client what to send next. It is NULL once
 * all has come and is the file expected; if it is not, it is thrown away, with ERR_UNTRUSTED. */
bool landing_advance(struct landing *landing, const struct file_ref *file, json_t **plan,
                     struct error *err);
/* Copies what has been verified to its place among the files. */
bool landing_store(struct landing *landing, struct error *err);
/* Removes the upload from the bucket, and then its note. */
bool landing_remove(struct landing *landing, struct error *err);
/* Removes the uploads of both kinds that have not moved since `wall_ms`. */
bool landing_remove_older(struct store *store, int64_t wall_ms, struct error *err);
