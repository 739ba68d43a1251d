#include "server/files/s3.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "server/files/presign.h"
#include "server/files/xml.h"

#define OWN_URL_SECONDS 900
#define CLIENT_URL_SECONDS 3600
/* It must fit in a reply that clients keep 16 KiB of. */
#define AUTHORITY_MAX_BYTES (8 * KIB)
#define REPLY_MAX_BYTES MIB
/* Stores allow 15 minutes. A refusal with less than this is not the clocks' doing. */
#define SUSPECT_SKEW_MS 300000
/* S3 expects a call that ends with 500 or 503 to be made again. */
#define MOST_TRIES 3
#define RETRY_MS 200

struct connection {
    struct http *http;
    bool is_taken;
    struct connection *next;
};

struct s3 {
    struct s3_config config;
    struct signer signer;
    struct path origin, public_origin;
    struct path root; /* the path of the bucket, with a slash at its end */
    struct path prefix;
    struct text authority;

    pthread_mutex_t lock;
    struct connection *connections;
    bool is_interrupted;
};

static const char *variable(const char *name, const char *otherwise)
{
    const char *value = getenv(name);

    return value && value[0] ? value : otherwise;
}

static bool find_signer(const struct s3_config *config, struct signer *signer, struct error *err)
{
    const char *region = variable("AWS_REGION", variable("AWS_DEFAULT_REGION", "us-east-1"));

    *signer = config->access_key[0] || config->secret_key[0]
                  ? (struct signer){config->access_key, config->secret_key, "", NULL}
                  : (struct signer){variable("AWS_ACCESS_KEY_ID", ""),
                                    variable("AWS_SECRET_ACCESS_KEY", ""),
                                    variable("AWS_SESSION_TOKEN", ""), NULL};
    signer->region = config->region[0] ? config->region : region;
    if (!text_is_name(signer->region))
        return error_set(err, ERR_INVALID, "the environment's AWS region must have " NAME_RULE);
    return (signer->access_key[0] && signer->secret_key[0]) ||
           error_set(err, ERR_INVALID,
                     "an S3 store needs s3_access_key and s3_secret_key in " CONFIG_FILE
                     ", or else AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the environment");
}

static struct path origin_of(const struct s3_config *config, const char *endpoint)
{
    const char *host = strstr(endpoint, "//") + 2;

    return path_printf("%.*s%s%s%.*s", (int)(host - endpoint), endpoint,
                       config->bucket_in_host ? config->bucket : "",
                       config->bucket_in_host ? "." : "", (int)strcspn(host, "/"), host);
}

static bool read_authority(const char *folder, const char *setting, struct text *pem,
                           struct error *err)
{
    const struct path path = config_path(folder, setting);

    if (!file_read_text(path.text, AUTHORITY_MAX_BYTES, pem, err))
        return error_prefix(err, "s3_authority");
    /* Every agent is given this file. */
    return (strstr(text_string(pem), "BEGIN CERTIFICATE") && !strstr(pem->bytes, "PRIVATE KEY")) ||
           error_set(err, ERR_INVALID, "s3_authority: %s must hold certificates as PEM, and no key",
                     path.text);
}

bool s3_open(const char *folder, const struct s3_config *config, struct s3 **opened,
             struct error *err)
{
    const size_t prefix_size = strlen(config->prefix);

    if (!config->endpoint[0] || !config->bucket[0])
        return error_set(err, ERR_INVALID,
                         "an S3 store needs s3_endpoint and s3_bucket in " CONFIG_FILE);
    struct s3 *s3 = memory_new(1, sizeof *s3);
    s3->config = *config;
    s3->origin = origin_of(config, config->endpoint);
    s3->public_origin =
        config->public_endpoint[0] ? origin_of(config, config->public_endpoint) : s3->origin;
    s3->root = config->bucket_in_host ? path_printf("/") : path_printf("/%s/", config->bucket);
    s3->prefix = path_printf("%s%s", config->prefix,
                             prefix_size && config->prefix[prefix_size - 1] != '/' ? "/" : "");
    pthread_mutex_init(&s3->lock, NULL);
    const bool ok =
        find_signer(&s3->config, &s3->signer, err) &&
        (!config->authority[0] || read_authority(folder, config->authority, &s3->authority, err));
    *opened = ok ? s3 : NULL;
    if (!ok)
        s3_close(s3);
    return ok;
}

void s3_close(struct s3 *s3)
{
    if (!s3)
        return;
    for (struct connection *connection; (connection = s3->connections); free(connection)) {
        s3->connections = connection->next;
        http_close(connection->http);
    }
    text_free(&s3->authority);
    pthread_mutex_destroy(&s3->lock);
    free(s3);
}

void s3_interrupt(struct s3 *s3)
{
    pthread_mutex_lock(&s3->lock);
    s3->is_interrupted = true;
    for (struct connection *connection = s3->connections; connection; connection = connection->next)
        http_interrupt(connection->http);
    pthread_mutex_unlock(&s3->lock);
}

static struct connection *take_connection(struct s3 *s3)
{
    struct connection **place = &s3->connections;

    pthread_mutex_lock(&s3->lock);
    while (*place && (*place)->is_taken)
        place = &(*place)->next;
    if (!*place) {
        static const struct link no_project;

        *place = memory_new(1, sizeof **place);
        (*place)->http = http_open(&no_project);
    }
    struct connection *connection = *place;
    connection->is_taken = true;
    if (s3->is_interrupted)
        http_interrupt(connection->http);
    pthread_mutex_unlock(&s3->lock);
    return connection;
}

static void release_connection(struct s3 *s3, struct connection *connection)
{
    pthread_mutex_lock(&s3->lock);
    connection->is_taken = false;
    pthread_mutex_unlock(&s3->lock);
}

static void make_url(const struct s3 *s3, const struct s3_call *call, struct signable request,
                     struct text *url)
{
    const struct path path = path_printf("%s%s%s", s3->root.text, call->key ? s3->prefix.text : "",
                                         call->key ? call->key : "");

    request.method = call->method;
    request.path = path.text;
    request.query = call->query;
    request.headers = call->headers;
    presign(&s3->signer, &request, clock_wall_ms(), url);
}

static bool explain_refusal(const struct s3 *s3, const struct http *http, const struct text *reply,
                            struct error *err)
{
    const int64_t lead_ms = http_clock_lead_ms(http);
    const long status = http_status(http);
    char code[NAME_BYTES], message[256];

    xml_find(reply, "Code", code, sizeof code);
    xml_find(reply, "Message", message, sizeof message);
    if (text_equal(code, "NoSuchKey") || text_equal(code, "NoSuchUpload") ||
        text_equal(code, "InvalidRange"))
        return error_set(err, ERR_NOT_FOUND, "the file store lacks it (%s)", code);
    error_record(err, ERR_BUSY, "the file store at %s ", s3->origin.text);
    if ((status == 400 || status == 403) && llabs(lead_ms) > SUSPECT_SKEW_MS)
        error_append(err, "has a clock that is %s %s this server's: set both clocks right",
                     word_duration(llabs(lead_ms)).text, lead_ms > 0 ? "ahead of" : "behind");
    else if (text_equal(code, "NoSuchBucket"))
        error_append(err, "has no bucket called %s: make it, or correct s3_bucket",
                     s3->config.bucket);
    else if (text_equal(code, "InvalidAccessKeyId"))
        error_append(err, "does not know the access key: check %s",
                     s3->config.access_key[0] ? "s3_access_key" : "AWS_ACCESS_KEY_ID");
    else if (text_equal(code, "SignatureDoesNotMatch"))
        error_append(err, "does not accept the secret key: check %s",
                     s3->config.secret_key[0] ? "s3_secret_key" : "AWS_SECRET_ACCESS_KEY");
    else if (code[0])
        error_append(err, "refused a call on the bucket %s (%s: %s)", s3->config.bucket, code,
                     message);
    else
        error_append(err, "answered with HTTP status %ld, and not as S3 does: check s3_endpoint",
                     status);
    return false;
}

struct intake {
    const struct http *http;
    int64_t first, left_bytes;
    http_sink *sink;
    void *context;
    bool has_failed;
};

static bool take_bytes(void *context, const char *bytes, size_t size, struct error *err)
{
    struct intake *intake = context;

    if ((intake->first && http_status(intake->http) != 206) || (int64_t)size > intake->left_bytes)
        return error_set(err, ERR_NETWORK, "it sent more than it was asked for");
    intake->left_bytes -= (int64_t)size;
    intake->has_failed = !intake->sink(intake->context, bytes, size, err);
    return !intake->has_failed;
}

/* `reply` is what the sink has gathered, if it does. A long job's failure comes there, after 200.
 */
static bool exchange(struct s3 *s3, const struct s3_call *call, struct http_call http_call,
                     struct intake *intake, const struct text *reply, struct error *err)
{
    struct connection *connection = take_connection(s3);
    struct text url = {0}, refusal = {0};
    char unused[1];
    bool ok = false;

    make_url(s3, call,
             (struct signable){.origin = s3->origin.text, .lifetime_seconds = OWN_URL_SECONDS},
             &url);
    intake->http = connection->http;
    http_call.store = &(struct http_store){url.bytes, s3->authority.bytes, call->headers, true};
    http_call.sink = take_bytes;
    http_call.context = intake;
    http_call.refusal = &refusal;
    for (int tries = 0; tries == 0 || (tries < MOST_TRIES && http_status(intake->http) >= 500);
         tries++) {
        clock_sleep_ms(tries * RETRY_MS);
        ok = http_stream(connection->http, &http_call, err);
    }
    if (http_status(intake->http) >= 300)
        ok = explain_refusal(s3, intake->http, &refusal, err);
    else if (ok && reply && xml_find(reply, "Error", unused, sizeof unused))
        ok = explain_refusal(s3, intake->http, reply, err);
    else if (!ok && !intake->has_failed && err->code == ERR_NETWORK)
        ok = error_prefix(err, "the file store failed") || error_recode(err, ERR_BUSY);
    release_connection(s3, connection);
    text_free(&url);
    text_free(&refusal);
    return ok;
}

static bool gather(void *text, const char *bytes, size_t size, struct error *err)
{
    (void)err;
    text_add(text, bytes, size);
    return true;
}

bool s3_call(struct s3 *s3, const struct s3_call *call, struct error *err)
{
    struct text own = {0}, *reply = call->reply ? call->reply : &own;
    struct intake intake = {.left_bytes = REPLY_MAX_BYTES, gather, reply};
    const bool ok =
        exchange(s3, call,
                 (struct http_call){call->method, .upload = call->upload,
                                    .patience_ms = call->patience_ms, .text = call->text},
                 &intake, reply, err);

    text_free(&own);
    return ok;
}

bool s3_read(struct s3 *s3, const char *key, int64_t first, int64_t size_bytes, http_sink *sink,
             void *context, struct error *err)
{
    struct intake intake = {.first = first, size_bytes < 0 ? INT64_MAX : size_bytes, sink, context};

    return size_bytes == 0 ||
           exchange(s3, &(struct s3_call){"GET", .key = key},
                    (struct http_call){.from_byte = first, .part_bytes = GREATER(size_bytes, 0)},
                    &intake, NULL, err);
}

bool s3_remove(struct s3 *s3, const char *key, struct error *err)
{
    return s3_call(s3, &(struct s3_call){"DELETE", .key = key}, err) || err->code == ERR_NOT_FOUND;
}

bool s3_probe(struct s3 *s3, struct error *err)
{
    struct text query = {0};

    text_add_string(&query, "list-type=2&max-keys=1&prefix=");
    http_add_escaped(&query, s3->prefix.text);
    const bool ok = s3_call(s3, &(struct s3_call){"GET", .query = query.bytes}, err);
    text_free(&query);
    return ok;
}

struct path s3_copy_header(const struct s3 *s3, const char *key)
{
    return path_printf("x-amz-copy-source: /%s/%s%s", s3->config.bucket, s3->prefix.text, key);
}

bool s3_is_direct(const struct s3 *s3)
{
    return s3->config.direct && text_starts_with(s3->public_origin.text, "https://");
}

const char *s3_authority(const struct s3 *s3)
{
    return text_string(&s3->authority);
}

json_t *s3_url_for_client(const struct s3 *s3, const struct s3_call *call, int64_t body_bytes)
{
    struct text url = {0};

    make_url(s3, call,
             (struct signable){.origin = s3->public_origin.text,
                               .body_bytes = body_bytes,
                               .lifetime_seconds = CLIENT_URL_SECONDS},
             &url);
    json_t *json = json_string(url.bytes);
    text_free(&url);
    return json;
}
