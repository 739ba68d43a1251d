#include "common/hash.h"

#include <gnutls/crypto.h>
#include <gnutls/gnutls.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/file.h"

/* GnuTLS does the hashing because it uses the CPU's SHA instructions, and libsodium does not. */
void hasher_start(struct hasher *hasher)
{
    gnutls_hash_hd_t state;

    if (gnutls_hash_init(&state, GNUTLS_DIG_SHA256) < 0)
        abort();
    hasher->state = state;
}

void hasher_add(struct hasher *hasher, const void *bytes, size_t size)
{
    gnutls_hash(hasher->state, bytes, size);
}

struct hash hasher_finish(struct hasher *hasher)
{
    struct hash hash;

    gnutls_hash_deinit(hasher->state, hash.bytes);
    hasher->state = NULL;
    return hash;
}

struct hash hash_bytes(const void *bytes, size_t size)
{
    struct hasher hasher;

    hasher_start(&hasher);
    hasher_add(&hasher, bytes, size);
    return hasher_finish(&hasher);
}

bool hash_file(int fd, struct file_ref *ref, struct error *err)
{
    char chunk[65536];
    struct hasher hasher;
    ssize_t size;

    ref->size_bytes = 0;
    hasher_start(&hasher);
    while ((size = pread(fd, chunk, sizeof chunk, ref->size_bytes)) > 0) {
        hasher_add(&hasher, chunk, (size_t)size);
        ref->size_bytes += size;
    }
    if (size < 0)
        error_record_errno(err, "cannot read a file to hash it");
    ref->sha256 = hasher_finish(&hasher);
    return size == 0;
}

static bool check_content(int fd, int64_t size_bytes, const char *name,
                          const struct file_ref *expected, struct error *err)
{
    struct file_ref found;

    if (size_bytes != expected->size_bytes)
        return error_set(err, ERR_UNTRUSTED, "%s %s: it has %" PRId64 " bytes, not %" PRId64, name,
                         size_bytes < expected->size_bytes ? "is truncated" : "has been changed",
                         size_bytes, expected->size_bytes);
    if (!hash_file(fd, &found, err))
        return error_prefix(err, "%s", name);
    if (!hash_equal(&found.sha256, &expected->sha256))
        return error_set(err, ERR_UNTRUSTED, "%s has been changed: its SHA-256 begins %s, not %s",
                         name, hash_brief(&found.sha256).text, hash_brief(&expected->sha256).text);
    return true;
}

bool hash_open_checked(const char *path, const char *name, const struct file_ref *expected, int *fd,
                       struct error *err)
{
    int64_t size_bytes;

    if (file_open(path, fd, &size_bytes, err) &&
        check_content(*fd, size_bytes, name, expected, err))
        return true;
    file_close(fd);
    return false;
}

bool hash_equal(const struct hash *a, const struct hash *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

struct word hash_format(const struct hash *hash)
{
    struct word word;

    sodium_bin2hex(word.text, sizeof word.text, hash->bytes, sizeof hash->bytes);
    return word;
}

struct word hash_brief(const struct hash *hash)
{
    return word_printf("%.12s", hash_format(hash).text);
}

bool hash_parse(const char *hex, struct hash *hash)
{
    const size_t digits = 2 * sizeof hash->bytes;

    return strlen(hex) == digits &&
           sodium_hex2bin(hash->bytes, sizeof hash->bytes, hex, digits, NULL, NULL, NULL) == 0;
}

static int sodium_variant(enum base64_kind kind)
{
    return kind == BASE64_URL ? sodium_base64_VARIANT_URLSAFE_NO_PADDING
                              : sodium_base64_VARIANT_ORIGINAL;
}

void base64_add(struct text *text, const void *bytes, size_t size, enum base64_kind kind)
{
    const size_t room = sodium_base64_encoded_len(size, sodium_variant(kind));
    char *encoded = memory_new(room, 1);

    text_add_string(text, sodium_bin2base64(encoded, room, bytes, size, sodium_variant(kind)));
    free(encoded);
}

bool base64_parse(const char *encoded, void *bytes, size_t size, enum base64_kind kind)
{
    size_t found;

    /* libsodium 1.0.18 reads any byte past ASCII as the last digit. */
    for (const char *at = encoded; *at; at++)
        if (*at & 0x80)
            return false;
    return sodium_base642bin(bytes, size, encoded, strlen(encoded), NULL, &found, NULL,
                             sodium_variant(kind)) == 0 &&
           found == size;
}
