#include "server/http/request.h"

#include <poll.h>
#include <string.h>

#include "common/protocol.h"
#include "server/http/loop.h"

const char *request_header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *request_query(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

struct query_walk {
    query_visitor *visit;
    void *context;
    struct error *err;
    bool ok;
};

static enum MHD_Result visit_pair(void *context, enum MHD_ValueKind kind, const char *key,
                                  size_t key_size, const char *value, size_t value_size)
{
    struct query_walk *walk = context;

    (void)kind;
    value = value ? value : "";
    walk->ok = strlen(key) == key_size && strlen(value) == value_size
                   ? walk->visit(walk->context, key, value, walk->err)
                   : error_set(walk->err, ERR_INVALID, "the query holds a NUL byte");
    return walk->ok ? MHD_YES : MHD_NO;
}

bool request_each_query(const struct request *request, query_visitor *visit, void *context,
                        struct error *err)
{
    struct query_walk walk = {visit, context, err, true};

    MHD_get_connection_values_n(request->connection, MHD_GET_ARGUMENT_KIND, visit_pair, &walk);
    return walk.ok;
}

bool request_query_number(const struct request *request, const char *name, int64_t least,
                          int64_t greatest, int64_t *number, struct error *err)
{
    const char *text = request_query(request, name);

    return !text || value_parse_between(name, text, least, greatest, number, err);
}

bool request_part_hash(const struct request *request, int part, struct hash *hash,
                       struct error *err)
{
    return hash_parse(request->parts[part], hash) ||
           error_set(err, ERR_INVALID, "\"%s\" is not a SHA-256, in 64 hexadecimal digits",
                     request->parts[part]);
}

bool request_part_id(const struct request *request, int part, int64_t *id, struct error *err)
{
    return value_parse_between("the number in the path", request->parts[part], 1, ID_MAX, id, err);
}

struct word request_network(const struct request *request)
{
    return address_network(&request->address);
}

bool request_is_proxied(const struct request *request)
{
    return request->is_proxied;
}

bool request_is_abandoned(const struct request *request)
{
    return poll(&(struct pollfd){peer_arrival(request->peer)->socket, POLLRDHUP, 0}, 1, 0) > 0;
}

void *request_new_state(struct request *request, size_t size, void (*clear)(void *state))
{
    request->free_state = clear;
    return request->state = memory_new(1, size);
}
