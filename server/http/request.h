/* One HTTP request, as its handler sees it. A handler either makes a reply and returns true, parks
 * the request and returns true, or returns false, and its error becomes a problem document. */
#pragma once

#include <microhttpd.h>

#include "common/json.h"
#include "db/fleet.h"
#include "server/http/address.h"
#include "server/http/paths.h"
#include "server/http/rates.h"

/* The body limit of a POST that has nothing to say, so that curl -X POST will do. */
#define ROUTE_OPTIONAL_BODY 1000

struct peer;
struct readers;
struct request;
struct server;
struct stream;
struct transport;

typedef bool request_handler(struct request *request, struct error *err);
typedef void request_keeper(struct request *request);

enum route_thread {
    ON_CONNECTION,  /* for what is quick: other connections wait meanwhile */
    ON_WORKER,      /* for what may block */
    ON_FILE_WORKER, /* for what may take minutes, so that it cannot hold those up */
    ON_READER,      /* for what only reads, and never waits for the writer: see readers.h */
};

struct route {
    const char *method;
    const char *pattern; /* after /api/v1; each * is one part of the path */
    unsigned callers;    /* for the transport's `admit` */
    int64_t most_body_bytes;
    enum route_thread thread;
    request_handler *handle;
    /* Runs before the body comes, and must set `sink`. Without it, the body is JSON. */
    request_handler *prepare;
};

/* What is counted, each in a table of its own. */
enum ration {
    RATION_HOST_REQUESTS,
    RATION_TOKEN_REQUESTS,
    RATION_ADDRESS_REQUESTS,
    RATION_WEB_FILES,
    RATION_FAILED_LOGINS,
    RATION_JOINS,
    RATION_ADDED_HOSTS,
    RATION_COUNT,
};

struct request {
    struct server *server;
    const struct route *route;
    char parts[ROUTE_MAX_PARTS][ROUTE_PART_BYTES]; /* what the route's * matched */
    bool has_caller;
    struct token_row caller;
    request_handler *wrapper; /* `admit` may set this, to run in place of the route's handler */
    struct text note;         /* for the audit log */
    json_t *json;             /* the body, for a POST: only to be read */
    int64_t declared_bytes;   /* its Content-Length, or -1 */
    bool (*sink)(struct request *request, const char *bytes, size_t size, struct error *err);
    /* The handler's own, freed when the request ends, however it ends. */
    void *state;
    void (*free_state)(void *state);

    /* The rest is the transport's. */
    struct transport *transport;
    struct MHD_Connection *connection;
    struct peer *peer;
    struct address address; /* the caller's, which a proxy may have passed on */
    bool is_proxied;
    bool only_reads, is_head; /* by its method */
    bool lacks_chunks;        /* by its version of HTTP */
    struct text body;
    struct arena arena; /* holds `json` */
    int64_t received_bytes, discarded_bytes, booked_bytes;
    int64_t revocations_seen;
    unsigned rest_seconds; /* how long a caller that is past a ration must wait */
    request_handler *continuation;
    bool is_parked, is_unread;
    struct MHD_Response *response;
    unsigned status;
    struct request *next_for_worker;
    struct readers *readers;
    request_handler *job; /* what a reader is to run */
    request_keeper *keep;
    uint16_t *seat; /* its caller's count of them, if it has one */
    struct stream *stream;
};

/* Both give NULL if there is none. */
const char *request_header(const struct request *request, const char *name);
const char *request_query(const struct request *request, const char *name);
/* Visits each of the query's keys in order, until a visit fails. A bare key has the value "". */
typedef bool query_visitor(void *context, const char *key, const char *value, struct error *err);
bool request_each_query(const struct request *request, query_visitor *visit, void *context,
                        struct error *err);
/* Leaves *number alone if the query has no such name. */
bool request_query_number(const struct request *request, const char *name, int64_t least,
                          int64_t greatest, int64_t *number, struct error *err);
bool request_part_hash(const struct request *request, int part, struct hash *hash,
                       struct error *err);
bool request_part_id(const struct request *request, int part, int64_t *id, struct error *err);
/* The caller's /24 or /48. */
struct word request_network(const struct request *request);
/* Whether it came through a reverse proxy, which may not wait long for a reply. */
bool request_is_proxied(const struct request *request);
/* Whether the caller has closed its connection. Nothing else shows that while it is parked. */
bool request_is_abandoned(const struct request *request);
/* New zeroed state. `clear` frees what it holds, and it. */
void *request_new_state(struct request *request, size_t size, void (*clear)(void *state));

/* Counts the request against `key`. If that is one too many, the handler must fail with ERR_BUSY,
 * and the reply is then 429, with the time to wait. */
bool request_take_ration(struct request *request, enum ration ration, struct pace pace,
                         uint64_t key);
/* Call once a revocation has been committed. Every request under way is then admitted anew before
 * it takes or gives any more. */
void request_announce_revocation(struct request *request);
/* Does that if need be, and otherwise costs next to nothing. Whatever makes a body of its own for
 * reply_range calls it before each block. */
bool request_readmit(struct request *request, struct error *err);

/* Only ON_CONNECTION. After this, exactly one request_resume must follow, from any thread; then
 * `continuation` runs as the handler. It may stay parked for any time.
 * ERR_BUSY while the server is stopping. */
bool request_park(struct request *request, request_handler *continuation, struct error *err);
void request_resume(struct request *request);

/* Only ON_READER. A reply that streams or waits needs a seat, and keeps it to the request's end. */
bool request_take_seat(struct request *request, struct error *err);
/* For `return request_hold(...)`, in place of a reply. `keep` then has the request, and must see to
 * exactly one request_wake, from any thread; after that, `continuation` runs as the handler. */
bool request_hold(struct request *request, request_keeper *keep, request_handler *continuation);
request_keeper request_wake;

/* These return true, for `return reply_...(...)`. reply_json takes over `json`. */
bool reply_json(struct request *request, unsigned status, json_t *json);
/* Takes over `response`. */
bool reply_response(struct request *request, unsigned status, const char *type,
                    struct MHD_Response *response);
bool reply_bytes(struct request *request, const char *type, const void *bytes, size_t size);
/* For text that lasts as long as the program. */
bool reply_lasting(struct request *request, unsigned status, const char *type, const char *text);
/* These two add to a reply that has been made. With the second, a browser saves the reply and never
 * shows it. Every application/octet-stream has that already, but with no name. What a header cannot
 * hold is replaced. */
void reply_set_header(struct request *request, const char *name, const char *value);
bool reply_save_as(struct request *request, const char *file_name);
/* These two honour a Range header. */
bool reply_binary(struct request *request, const void *bytes, size_t size);
bool reply_file(struct request *request, const char *path, struct error *err);
/* The same, as if the file began with `head`. */
bool reply_file_after(struct request *request, const struct text *head, const char *path,
                      struct error *err);
/* The same for any body of a known size: `make` gives the part that is asked for. If the range is
 * past the end, it is not called, the reply says so, and this returns false. */
typedef struct MHD_Response *reply_part_maker(void *context, int64_t first, int64_t size_bytes);
bool reply_range(struct request *request, int64_t size_bytes, reply_part_maker *make,
                 void *context);
/* The status that a handler's error is answered with. */
unsigned reply_status_of(const struct request *request, const struct error *problem);
/* As RFC 9457 has it. `status` 0 takes that from the error's code. */
void reply_problem(struct request *request, unsigned status, const struct error *problem);
