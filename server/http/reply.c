#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/file.h"
#include "common/log.h"
#include "server/http/request.h"

#define BINARY "application/octet-stream"
#define STREAM_BLOCK_BYTES 32768
#define BUSY_REST_SECONDS 2
/* Retry-After is the least or up to this much more, so that callers do not return together. */
#define BUSY_SPREAD_SECONDS 4
#define TOO_FAST_SPREAD_SECONDS 2

bool reply_response(struct request *request, unsigned status, const char *type,
                    struct MHD_Response *response)
{
    if (!response)
        abort(); /* out of memory */
    if (request->response)
        MHD_destroy_response(request->response);
    MHD_add_response_header(response, "Content-Type", type);
    if (text_equal(type, BINARY))
        MHD_add_response_header(response, "Content-Disposition", "attachment");
    request->response = response;
    request->status = status;
    return true;
}

static bool set_json(struct request *request, unsigned status, const char *type, json_t *json)
{
    struct text text = {0};

    json_add_text(&text, json);
    text_add_string(&text, "\n");
    json_decref(json);
    return reply_response(
        request, status, type,
        MHD_create_response_from_buffer(text.size, text.bytes, MHD_RESPMEM_MUST_FREE));
}

bool reply_json(struct request *request, unsigned status, json_t *json)
{
    return set_json(request, status, "application/json", json);
}

bool reply_bytes(struct request *request, const char *type, const void *bytes, size_t size)
{
    return reply_response(
        request, MHD_HTTP_OK, type,
        MHD_create_response_from_buffer(size, (void *)bytes, MHD_RESPMEM_MUST_COPY));
}

bool reply_lasting(struct request *request, unsigned status, const char *type, const char *text)
{
    return reply_response(
        request, status, type,
        MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_PERSISTENT));
}

void reply_set_header(struct request *request, const char *name, const char *value)
{
    const char *before = MHD_get_response_header(request->response, name);
    char *plain = string_copy(value);

    for (char *at = plain; *at; at++)
        if (*at < ' ' || *at > '~')
            *at = '?';
    if (before)
        MHD_del_response_header(request->response, name, before);
    MHD_add_response_header(request->response, name, plain);
    free(plain);
}

bool reply_save_as(struct request *request, const char *file_name)
{
    struct text value = {0};

    text_add_string(&value, "attachment; filename=\"");
    for (const char *at = file_name; *at; at++)
        text_add(&value, isalnum((unsigned char)*at) || strchr(".-", *at) ? at : "_", 1);
    text_add_string(&value, "\"");
    if (request->status < MHD_HTTP_MULTIPLE_CHOICES)
        reply_set_header(request, "Content-Disposition", value.bytes);
    text_free(&value);
    return true;
}

unsigned reply_status_of(const struct request *request, const struct error *problem)
{
    static const unsigned statuses[] = {
        [ERR_USAGE] = 400,     [ERR_INVALID] = 400,   [ERR_UNTRUSTED] = 422, [ERR_NO_LOGIN] = 401,
        [ERR_FORBIDDEN] = 403, [ERR_NOT_FOUND] = 404, [ERR_CONFLICT] = 409,  [ERR_GONE] = 410,
        [ERR_TOO_LARGE] = 413, [ERR_BUSY] = 503,
    };
    const enum error_code code = problem->code;

    if (code == ERR_BUSY && request->rest_seconds)
        return MHD_HTTP_TOO_MANY_REQUESTS;
    return code < COUNT_OF(statuses) && statuses[code] ? statuses[code] : 500;
}

void reply_problem(struct request *request, unsigned status, const struct error *problem)
{
    status = status ? status : reply_status_of(request, problem);
    /* The server's own failures name its paths, which are the operator's business. */
    if (status == 500)
        log_line("%s %s failed: %s", request->route->method, request->route->pattern,
                 problem->message);
    const char *detail = status == 500 ? "the server failed; its log says why" : problem->message;
    set_json(request, status, "application/problem+json",
             json_pack("{ss ss si so}", "type", "about:blank", "title",
                       MHD_get_reason_phrase_for(status), "status", (int)status, "detail",
                       json_printable(detail)));
    if (status == 401)
        MHD_add_response_header(request->response, "WWW-Authenticate", "Bearer");
    if (status == 429 || status == 503) {
        const unsigned least = status == 429 ? request->rest_seconds : BUSY_REST_SECONDS;
        const unsigned spread = status == 429 ? TOO_FAST_SPREAD_SECONDS : BUSY_SPREAD_SECONDS;

        MHD_add_response_header(request->response, "Retry-After",
                                word_printf("%u", least + randombytes_uniform(spread + 1)).text);
    }
}

/* Takes "bytes=FIRST-" and "bytes=FIRST-LAST". Any other form gets the whole file, as HTTP allows.
 */
static bool parse_range(const char *header, int64_t *first, int64_t *last)
{
    const char *digits = "0123456789";
    char *end;

    if (!header || !text_starts_with(header, "bytes=") ||
        !strspn(header + strlen("bytes="), digits))
        return false;
    const int64_t from = strtoll(header + strlen("bytes="), &end, 10);
    if (*end++ != '-' || end[strspn(end, digits)] || (*end && strtoll(end, NULL, 10) < from))
        return false;
    *first = from;
    *last = *end ? LESSER(strtoll(end, NULL, 10), *last) : *last;
    return true;
}

bool reply_range(struct request *request, int64_t size_bytes, reply_part_maker *make, void *context)
{
    int64_t first = 0, last = size_bytes - 1;
    struct error err;
    const bool is_part = parse_range(request_header(request, "Range"), &first, &last);
    if (is_part && first >= size_bytes) {
        error_record(&err, ERR_INVALID, "the range begins past the file's %" PRId64 " bytes",
                     size_bytes);
        reply_problem(request, MHD_HTTP_RANGE_NOT_SATISFIABLE, &err);
        MHD_add_response_header(request->response, "Content-Range",
                                word_printf("bytes */%" PRId64, size_bytes).text);
        return false;
    }
    reply_response(request, is_part ? MHD_HTTP_PARTIAL_CONTENT : MHD_HTTP_OK, BINARY,
                   make(context, first, last + 1 - first));
    MHD_add_response_header(request->response, "Accept-Ranges", "bytes");
    if (is_part)
        MHD_add_response_header(
            request->response, "Content-Range",
            word_printf("bytes %" PRId64 "-%" PRId64 "/%" PRId64, first, last, size_bytes).text);
    return true;
}

static struct MHD_Response *copy_part(void *bytes, int64_t first, int64_t size_bytes)
{
    return MHD_create_response_from_buffer((size_t)size_bytes, (char *)bytes + first,
                                           MHD_RESPMEM_MUST_COPY);
}

bool reply_binary(struct request *request, const void *bytes, size_t size)
{
    reply_range(request, (int64_t)size, copy_part, (void *)bytes);
    return true;
}

struct extent {
    struct request *request;
    int fd;
    int64_t offset; /* in the file: the head lies before 0 */
    struct text head;
};

static ssize_t read_extent(void *context, uint64_t position, char *bytes, size_t room)
{
    const struct extent *extent = context;
    struct error unused;

    if (!request_readmit(extent->request, &unused))
        return MHD_CONTENT_READER_END_WITH_ERROR;
    const int64_t at = extent->offset + (int64_t)position;
    if (at < 0) {
        memcpy(bytes, extent->head.bytes + extent->head.size + at, LESSER((size_t)-at, room));
        return (ssize_t)LESSER((size_t)-at, room);
    }
    const ssize_t size = pread(extent->fd, bytes, room, at);
    return size > 0 ? size : MHD_CONTENT_READER_END_WITH_ERROR;
}

static void free_extent(void *context)
{
    close(((struct extent *)context)->fd);
    text_free(&((struct extent *)context)->head);
    free(context);
}

/* Given the descriptor, libmicrohttpd would send TLS records of 4 KiB, at twice the cost. */
static struct MHD_Response *make_file_part(void *whole, int64_t first, int64_t size_bytes)
{
    struct extent *extent = memory_copy(whole, sizeof *extent);

    extent->offset = first - (int64_t)extent->head.size;
    return MHD_create_response_from_callback((uint64_t)size_bytes, STREAM_BLOCK_BYTES, read_extent,
                                             extent, free_extent);
}

bool reply_file_after(struct request *request, const struct text *head, const char *path,
                      struct error *err)
{
    struct extent whole = {.request = request};
    int64_t size_bytes;

    if (!file_open(path, &whole.fd, &size_bytes, err))
        return error_recode(err, ERR_SYSTEM);
    fcntl(whole.fd, F_SETFL, 0);
    text_add(&whole.head, text_string(head), head->size);
    if (!reply_range(request, (int64_t)head->size + size_bytes, make_file_part, &whole)) {
        close(whole.fd);
        text_free(&whole.head);
    }
    return true;
}

bool reply_file(struct request *request, const char *path, struct error *err)
{
    return reply_file_after(request, &(struct text){0}, path, err);
}
