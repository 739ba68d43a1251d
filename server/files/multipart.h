/* Objects that are written in parts. One appears whole or not at all, and once it has, its upload's
 * URLs can change nothing. */
#pragma once

#include "server/files/s3.h"

/* As many as a store lists at once. */
#define MULTIPART_MOST_PARTS 1000
#define MULTIPART_ID_BYTES 1024

struct multipart {
    char key[2 * NAME_BYTES + 64];
    char id[MULTIPART_ID_BYTES];
    int64_t size_bytes, part_bytes;
};

/* What the store has of one: for each part, its tag, or "" unless it is there at its right size. */
struct multipart_listing {
    struct word tags[MULTIPART_MOST_PARTS];
    int64_t received_bytes;
};

bool multipart_begin(struct s3 *s3, const char *key, int64_t size_bytes, int64_t least_part_bytes,
                     struct multipart *upload, struct error *err);
/* Parts count from 0 here. */
int multipart_count(const struct multipart *upload);
int64_t multipart_size_of(const struct multipart *upload, int part);
/* For a client to PUT that part, with those headers. */
json_t *multipart_url(const struct s3 *s3, const struct multipart *upload, int part,
                      const char *const *headers);
bool multipart_list(struct s3 *s3, const struct multipart *upload,
                    struct multipart_listing *listing, struct error *err);
bool multipart_complete(struct s3 *s3, const struct multipart *upload,
                        const struct multipart_listing *listing, struct error *err);
/* Succeeds too if it is over already. */
bool multipart_abort(struct s3 *s3, const struct multipart *upload, struct error *err);

/* These write an object of any size: in one call if it is small. */
bool multipart_put(struct s3 *s3, const char *key, int fd, int64_t size_bytes, struct error *err);
bool multipart_copy(struct s3 *s3, const char *key, const char *from_key, int64_t size_bytes,
                    struct error *err);
