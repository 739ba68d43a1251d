#include "server/http/request.h"

#include "common/protocol.h"

const char *request_header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *request_query(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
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

void *request_new_state(struct request *request, size_t size, void (*clear)(void *state))
{
    request->free_state = clear;
    return request->state = memory_new(1, size);
}
