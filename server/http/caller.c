#include "server/http/caller.h"

#include <stdatomic.h>
#include <strings.h>

#include "common/log.h"
#include "server/http/loop.h"
#include "server/tokens.h"

/* A caller may run this much ahead of its rate of requests. */
#define BURST_SECONDS 2
#define WEB_FILES_PER_SECOND 500
#define WEB_BURST_SECONDS 10

static enum MHD_Result gather_hops(void *hops, enum MHD_ValueKind kind, const char *name,
                                   const char *value)
{
    (void)kind;
    if (value && strcasecmp(name, "X-Forwarded-For") == 0)
        text_add_item(hops, value);
    return MHD_YES;
}

/* Once, since anyone can send the header. */
static void notice_unknown_proxy(const struct request *request, const struct proxies *proxies)
{
    static atomic_bool has_warned;

    if (proxies->count > 0 && request_header(request, "X-Forwarded-For") &&
        !atomic_exchange(&has_warned, true))
        log_line("Warning: a request with X-Forwarded-For came from an address that `proxies` does "
                 "not list. If that is your proxy, all hosts seem to be on one network.");
}

void caller_find_address(struct request *request, const struct proxies *proxies)
{
    struct text hops = {0};

    request->address = peer_arrival(request->peer)->address;
    request->is_proxied = peer_arrival(request->peer)->is_proxy;
    if (!request->is_proxied) {
        notice_unknown_proxy(request, proxies);
        return;
    }
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, gather_hops, &hops);
    request->address = proxies_find_caller(proxies, request->address, text_string(&hops));
    text_free(&hops);
}

/* A good token answers for itself, so that no neighbour can use up its turns. Many machines may
 * share one that is not a host's, so each address has its own count for it. */
bool caller_check_rate(struct request *request, int64_t per_second, struct error *err)
{
    const struct pace pace = {BURST_SECONDS * per_second, BURST_SECONDS};
    const struct token_row *caller = &request->caller;
    const char *who = "address";
    bool is_allowed;

    if (caller->role == TOKEN_ADMIN)
        return true;
    if (caller->role == TOKEN_HOST) {
        who = "host";
        is_allowed =
            request_take_ration(request, RATION_HOST_REQUESTS, pace, (uint64_t)caller->host_id);
    } else if (request->has_caller) {
        who = "token";
        is_allowed = request_take_ration(request, RATION_TOKEN_REQUESTS, pace,
                                         token_key(caller) ^ address_holder_key(&request->address));
    } else {
        is_allowed = request_take_ration(request, RATION_ADDRESS_REQUESTS, pace,
                                         address_holder_key(&request->address));
    }
    return is_allowed ||
           error_set(err, ERR_BUSY, "this %s is past the server's limit of %s a second", who,
                     word_count(per_second, "request").text);
}

/* A page takes many files at once, so they have a ration of their own. */
bool caller_check_file_rate(struct request *request, int64_t per_second, struct error *err)
{
    const int64_t allowed = per_second ? GREATER(per_second, WEB_FILES_PER_SECOND) : 0;

    return request_take_ration(request, RATION_WEB_FILES,
                               (struct pace){WEB_BURST_SECONDS * allowed, WEB_BURST_SECONDS},
                               address_holder_key(&request->address)) ||
           error_set(err, ERR_BUSY, "this address is past the server's limit of %s a second",
                     word_count(allowed, "dashboard file").text);
}
