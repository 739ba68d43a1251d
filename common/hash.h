/* SHA-256, which names every file and bundle, and the encodings that bytes travel in. */
#pragma once

#include "common/text.h"

struct hash {
    unsigned char bytes[32];
};

/* A file, known by its content. */
struct file_ref {
    struct hash sha256;
    int64_t size_bytes;
};

#define FILE_MAX_BYTES (256 * GIB)

struct hasher {
    void *state;
};

void hasher_start(struct hasher *hasher);
void hasher_add(struct hasher *hasher, const void *bytes, size_t size);
/* Also frees the hasher. */
struct hash hasher_finish(struct hasher *hasher);

struct hash hash_bytes(const void *bytes, size_t size);
/* Reads the whole file without moving its offset. */
bool hash_file(int fd, struct file_ref *ref, struct error *err);
/* Opens a file if it is exactly `expected`. ERR_UNTRUSTED says how it differs, calling it `name`.
 */
bool hash_open_checked(const char *path, const char *name, const struct file_ref *expected, int *fd,
                       struct error *err);
bool hash_equal(const struct hash *a, const struct hash *b);
struct word hash_format(const struct hash *hash);
/* The first 12 digits, for people. */
struct word hash_brief(const struct hash *hash);
bool hash_parse(const char *hex, struct hash *hash);

enum base64_kind {
    BASE64_STANDARD,
    BASE64_URL, /* unpadded */
};

void base64_add(struct text *text, const void *bytes, size_t size, enum base64_kind kind);
/* Fails unless the text holds exactly `size` bytes. */
bool base64_parse(const char *encoded, void *bytes, size_t size, enum base64_kind kind);
