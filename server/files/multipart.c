#include "server/files/multipart.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "server/files/xml.h"

#define OWN_PART_BYTES (64 * MIB)
/* Some stores copy the parts to join them, and say nothing meanwhile. */
#define SLOWEST_JOINING_BYTES_PER_MS (20 * KIB)

int multipart_count(const struct multipart *upload)
{
    return (int)(ROUND_UP(upload->size_bytes, upload->part_bytes) / upload->part_bytes);
}

int64_t multipart_size_of(const struct multipart *upload, int part)
{
    return LESSER(upload->part_bytes, upload->size_bytes - part * upload->part_bytes);
}

/* `part` is -1 for the whole upload. */
static struct path query_of(const struct multipart *upload, int part)
{
    struct text id = {0};

    http_add_escaped(&id, upload->id);
    const struct path query = part < 0
                                  ? path_printf("uploadId=%s", id.bytes)
                                  : path_printf("partNumber=%d&uploadId=%s", part + 1, id.bytes);
    text_free(&id);
    return query;
}

bool multipart_begin(struct s3 *s3, const char *key, int64_t size_bytes, int64_t least_part_bytes,
                     struct multipart *upload, struct error *err)
{
    struct text reply = {0};

    *upload = (struct multipart){
        .size_bytes = size_bytes,
        .part_bytes =
            GREATER(least_part_bytes, ROUND_UP(size_bytes / MULTIPART_MOST_PARTS + 1, MIB))};
    text_copy_printable(upload->key, sizeof upload->key, key);
    const bool ok =
        s3_call(s3, &(struct s3_call){"POST", key, "uploads=", .text = "", .reply = &reply}, err) &&
        (xml_find(&reply, "UploadId", upload->id, sizeof upload->id) ||
         error_set(err, ERR_BUSY, "the file store began an upload, but gave it no id"));
    text_free(&reply);
    return ok;
}

json_t *multipart_url(const struct s3 *s3, const struct multipart *upload, int part,
                      const char *const *headers)
{
    return s3_url_for_client(
        s3, &(struct s3_call){"PUT", upload->key, query_of(upload, part).text, .headers = headers},
        multipart_size_of(upload, part));
}

struct reading {
    const struct multipart *upload;
    struct multipart_listing *listing;
    int64_t number, size_bytes;
    struct word tag;
};

static void read_element(void *context, const char *element, const char *text)
{
    struct reading *reading = context;

    if (text_equal(element, "PartNumber")) {
        reading->number = strtoll(text, NULL, 10);
    } else if (text_equal(element, "Size")) {
        reading->size_bytes = strtoll(text, NULL, 10);
    } else if (text_equal(element, "ETag") && !strpbrk(text, "<>&")) {
        reading->tag = word_printf("%s", text);
    } else if (text_equal(element, "Part")) {
        if (reading->number >= 1 && reading->number <= multipart_count(reading->upload) &&
            reading->size_bytes == multipart_size_of(reading->upload, (int)reading->number - 1))
            reading->listing->tags[reading->number - 1] = reading->tag;
        *reading = (struct reading){reading->upload, .listing = reading->listing};
    }
}

bool multipart_list(struct s3 *s3, const struct multipart *upload,
                    struct multipart_listing *listing, struct error *err)
{
    struct text reply = {0};

    memset(listing, 0, sizeof *listing);
    const bool ok =
        s3_call(s3,
                &(struct s3_call){"GET", upload->key, query_of(upload, -1).text, .reply = &reply},
                err) &&
        (xml_each(&reply, read_element, &(struct reading){upload, .listing = listing}) ||
         error_set(err, ERR_BUSY, "the file store's list of an upload's parts is not XML"));
    for (int part = 0; part < multipart_count(upload); part++)
        listing->received_bytes +=
            listing->tags[part].text[0] ? multipart_size_of(upload, part) : 0;
    text_free(&reply);
    return ok;
}

bool multipart_complete(struct s3 *s3, const struct multipart *upload,
                        const struct multipart_listing *listing, struct error *err)
{
    struct text body = {0};

    text_add_string(&body, "<CompleteMultipartUpload>");
    for (int part = 0; part < multipart_count(upload); part++)
        text_printf(&body, "<Part><PartNumber>%d</PartNumber><ETag>%s</ETag></Part>", part + 1,
                    listing->tags[part].text);
    text_add_string(&body, "</CompleteMultipartUpload>");
    const bool ok = s3_call(
        s3,
        &(struct s3_call){"POST", upload->key, query_of(upload, -1).text, .text = body.bytes,
                          .patience_ms = upload->size_bytes / SLOWEST_JOINING_BYTES_PER_MS},
        err);
    text_free(&body);
    return ok;
}

bool multipart_abort(struct s3 *s3, const struct multipart *upload, struct error *err)
{
    return s3_call(s3, &(struct s3_call){"DELETE", upload->key, .query = query_of(upload, -1).text},
                   err) ||
           err->code == ERR_NOT_FOUND;
}

struct source {
    int fd;
    const char *key; /* in place of `fd` */
};

/* With no query, this writes the whole object. */
static bool write_piece(struct s3 *s3, const char *key, const char *query, struct source source,
                        int64_t offset, int64_t size_bytes, struct error *err)
{
    if (!source.key)
        return s3_call(
            s3,
            &(struct s3_call){"PUT", key, query,
                              .upload = &(struct http_upload){source.fd, offset, size_bytes}},
            err);
    const struct path from = s3_copy_header(s3, source.key);
    const struct word range = word_printf("x-amz-copy-source-range: bytes=%" PRId64 "-%" PRId64,
                                          offset, offset + size_bytes - 1);
    const char *const headers[] = {from.text, query ? range.text : NULL, NULL};
    return s3_call(s3, &(struct s3_call){"PUT", key, query, headers, .text = ""}, err);
}

static bool write_object(struct s3 *s3, const char *key, struct source source, int64_t size_bytes,
                         struct error *err)
{
    struct multipart upload;
    struct error unused;
    bool ok = true;

    if (size_bytes <= OWN_PART_BYTES)
        return write_piece(s3, key, NULL, source, 0, size_bytes, err);
    if (!multipart_begin(s3, key, size_bytes, OWN_PART_BYTES, &upload, err))
        return false;
    struct multipart_listing *listing = memory_new(1, sizeof *listing);
    for (int part = 0; ok && part < multipart_count(&upload); part++)
        ok = write_piece(s3, key, query_of(&upload, part).text, source, part * upload.part_bytes,
                         multipart_size_of(&upload, part), err);
    ok = ok && multipart_list(s3, &upload, listing, err) &&
         (listing->received_bytes == size_bytes ||
          error_set(err, ERR_BUSY, "the file store has lost parts of an upload")) &&
         multipart_complete(s3, &upload, listing, err);
    if (!ok)
        multipart_abort(s3, &upload, &unused);
    free(listing);
    return ok;
}

bool multipart_put(struct s3 *s3, const char *key, int fd, int64_t size_bytes, struct error *err)
{
    return write_object(s3, key, (struct source){fd, NULL}, size_bytes, err);
}

bool multipart_copy(struct s3 *s3, const char *key, const char *from_key, int64_t size_bytes,
                    struct error *err)
{
    return write_object(s3, key, (struct source){-1, from_key}, size_bytes, err);
}
