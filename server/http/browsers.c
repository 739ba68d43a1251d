#include "server/http/browsers.h"

#include <string.h>

#include "common/protocol.h"
#include "server/http/paths.h"

#define STATIC_PREFIX "/static/"
#define PREFLIGHT_LASTS_SECONDS "86400"

/* With trusted types and no policy, a script cannot turn a string into markup at all. */
#define PAGE_POLICY                                                                                \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "            \
    "require-trusted-types-for 'script'; trusted-types 'none'"
#define DATA_POLICY "default-src 'none'; frame-ancestors 'none'"

static const char *const pages[] = {
    "/",          "/batches", "/batches/*",   "/batches/*/units/*",
    "/hosts",     "/hosts/*", "/leaderboard", "/accounts/*",
    "/reference", "/login",   "/invitations",
};

struct web_file browsers_find_file(const char *path)
{
    char parts[ROUTE_MAX_PARTS][ROUTE_PART_BYTES];

    if (text_starts_with(path, API_PREFIX))
        return text_equal(path, API_PREFIX "/openapi.json") ? web_file_find("openapi.json")
                                                            : (struct web_file){0};
    if (text_starts_with(path, STATIC_PREFIX))
        return web_file_find(path + strlen(STATIC_PREFIX));
    for (size_t i = 0; i < COUNT_OF(pages); i++)
        if (path_matches(pages[i], path, parts))
            return web_file_find("index.html");
    return (struct web_file){0};
}

static void reply_whole(struct request *request, unsigned status, const struct web_file *file)
{
    reply_lasting(request, status, file->type, file->text);
    reply_set_header(request, "Content-Security-Policy", PAGE_POLICY);
    reply_set_header(request, "Cross-Origin-Opener-Policy", "same-origin");
}

bool browsers_reply_file(struct request *request, const struct web_file *file)
{
    const char *known = request_header(request, "If-None-Match");
    const bool is_known = known && (strstr(known, file->tag) || text_equal(known, "*"));

    /* libmicrohttpd leaves the body out of a 304. */
    reply_whole(request, is_known ? MHD_HTTP_NOT_MODIFIED : MHD_HTTP_OK, file);
    reply_set_header(request, "ETag", file->tag);
    /* Kept, but asked about each time: so a browser never mixes two versions' files. */
    reply_set_header(request, "Cache-Control", "no-cache");
    return true;
}

bool browsers_reply_lost(struct request *request)
{
    const char *wanted = request_header(request, "Accept");
    const struct web_file index = web_file_find("index.html");

    if (!wanted || !strstr(wanted, "text/html") || !index.text)
        return false;
    reply_whole(request, MHD_HTTP_NOT_FOUND, &index);
    return true;
}

/* Authorization is not among the headers, so another site's script cannot send a token. */
void browsers_reply_preflight(struct request *request)
{
    reply_lasting(request, MHD_HTTP_NO_CONTENT, "text/plain", "");
    reply_set_header(request, "Access-Control-Allow-Methods", "GET, HEAD");
    reply_set_header(request, "Access-Control-Allow-Headers", "Range, If-None-Match");
    reply_set_header(request, "Access-Control-Max-Age", PREFLIGHT_LASTS_SECONDS);
}

static void add_unless_set(struct request *request, const char *name, const char *value)
{
    if (!MHD_get_response_header(request->response, name))
        MHD_add_response_header(request->response, name, value);
}

void browsers_add_headers(struct request *request)
{
    add_unless_set(request, "Content-Security-Policy", DATA_POLICY);
    add_unless_set(request, "Cache-Control", "no-store");
    add_unless_set(request, "X-Content-Type-Options", "nosniff");
    add_unless_set(request, "Referrer-Policy", "no-referrer");
    /* What anyone may read without a token, any site may. Its refusals say why, too. */
    if (request->only_reads && !request_header(request, "Authorization")) {
        add_unless_set(request, "Access-Control-Allow-Origin", "*");
        add_unless_set(request, "Access-Control-Expose-Headers", "*");
    }
}
