/* Links, and the other text that says where something is: proxies, forwarded addresses and ranges.
 * All of it is only parsed: nothing here opens a socket or looks a name up. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/link.h"
#include "common/proxy.h"
#include "server/http/request.h"
#include "tests/fuzz/fuzz.h"

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static bool is_made_of(const char *text, const char *characters)
{
    return !text[strspn(text, characters)];
}

static void check_link(const struct link *link)
{
    struct text text = {0};
    struct link again;
    struct error err;

    REQUIRE(link->url.host[0] && link->url.port >= 0 && link->url.port <= 65535);
    REQUIRE(is_made_of(link->url.host, LETTERS_AND_DIGITS ".-_:"));
    REQUIRE(link->serial >= 0 && minisign_check_public(&link->root));
    /* It goes into a header. */
    REQUIRE(!link->token[0] || (strlen(link->token) == TOKEN_CHARACTERS &&
                                is_made_of(link->token, LETTERS_AND_DIGITS "-_")));
    link_add(&text, link);
    REQUIRE(text_starts_with(text.bytes, "https://") &&
            is_made_of(text.bytes, LETTERS_AND_DIGITS ".-_:/[]#,="));
    REQUIRE_OK(link_parse(text.bytes, &again, &err), err);
    REQUIRE(text_equal(again.url.text, link->url.text) && again.url.port == link->url.port &&
            text_equal(again.url.host, link->url.host) && again.serial == link->serial &&
            text_equal(again.token, link->token) && again.has_pin == link->has_pin &&
            hash_equal(&again.pin, &link->pin) &&
            memcmp(&again.root, &link->root, sizeof again.root) == 0);
    text_free(&text);
}

static bool parse_link(struct input input)
{
    char *text = input_string(input);
    struct link link;
    struct error err = {0};
    const bool ok = fuzz_outcome(link_parse(text, &link, &err), &err);

    if (ok)
        check_link(&link);
    free(text);
    return ok;
}

static bool read_link(struct input input)
{
    struct link link;
    struct error err = {0};
    const bool ok =
        fuzz_outcome(link_read(fuzz_file("link", input.bytes, input.size).text, &link, &err), &err);

    if (ok)
        check_link(&link);
    return ok;
}

static bool same_address(struct address a, struct address b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}

/* What a caller wrote comes first in the header, and the proxy adds the address that it saw. */
static void check_forwarding(const struct proxies *proxies, const char *header)
{
    const struct address stranger = {{0x20, 0x01, 0x0d, 0xb8, [15] = 7}},
                         proxy = proxies->networks[0].first;
    struct text relayed = {0};

    for (int i = 0; i < proxies->count; i++)
        REQUIRE(proxies->networks[i].bits >= 1 && proxies->networks[i].bits <= 128 &&
                proxies_include(proxies, &proxies->networks[i].first));
    const struct address caller = proxies_find_caller(proxies, proxy, header);
    REQUIRE(is_made_of(address_network(&caller).text, "0123456789abcdef.:/"));
    if (proxies_include(proxies, &stranger))
        return;
    REQUIRE(same_address(proxies_find_caller(proxies, stranger, header), stranger));
    text_printf(&relayed, "%s, 2001:db8::7", header);
    REQUIRE(same_address(proxies_find_caller(proxies, proxy, relayed.bytes), stranger));
    text_free(&relayed);
}

/* A line with the trusted proxies, and then X-Forwarded-For. */
static bool find_caller(struct input input)
{
    char *list = input_string(input_line(&input)), *header = input_string(input);
    struct proxies proxies;
    struct error err = {0};
    const bool ok = fuzz_outcome(proxies_parse(list, &proxies, &err), &err);

    if (ok && proxies.count)
        check_forwarding(&proxies, header);
    free(list);
    free(header);
    return ok;
}

static void set_from_line(const char *variable, struct input *input)
{
    static char *entries[2];
    char **entry = &entries[text_equal(variable, "no_proxy")], *old = *entry;
    char *value = input_string(input_line(input));
    struct text text = {0};

    /* setenv would keep every value for ever. */
    text_printf(&text, "%s=%s", variable, value);
    putenv(*entry = text.bytes);
    free(old);
    free(value);
}

/* A line each for https_proxy, no_proxy and the host. The name that is shown has no login in it. */
static bool choose_proxy(struct input input)
{
    static const char *const others[] = {"HTTPS_PROXY", "all_proxy", "ALL_PROXY", "NO_PROXY"};
    struct proxy proxy;
    struct error err = {0};

    for (size_t i = 0; i < COUNT_OF(others); i++)
        unsetenv(others[i]);
    set_from_line("https_proxy", &input);
    set_from_line("no_proxy", &input);
    char *host = input_string(input_line(&input));
    const bool ok = fuzz_outcome(proxy_choose(host, &proxy, &err), &err);
    if (ok && proxy.url[0]) {
        REQUIRE(proxy.name.text[0] && !strchr(proxy.name.text, '@'));
        REQUIRE(proxy.has_login == (strchr(proxy.url, '@') != NULL));
        REQUIRE(proxy.has_tls == text_starts_with(proxy.url, "https://"));
    }
    free(host);
    return ok;
}

/* Takes the place of the transport's, which would need a connection. */
const char *range_header(const struct request *request,
                         const char *name) __asm__("__wrap_request_header");
const char *range_header(const struct request *request, const char *name)
{
    return text_equal(name, "Range") ? request->state : NULL;
}

struct part {
    int64_t first, size_bytes;
};

static struct MHD_Response *make_part(void *context, int64_t first, int64_t size_bytes)
{
    *(struct part *)context = (struct part){first, size_bytes};
    return MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT);
}

static bool reply_to_range(char *header, int64_t size_bytes)
{
    struct request request = {.state = header};
    struct part part = {0};
    const bool is_served = reply_range(&request, size_bytes, make_part, &part);
    const char *range = MHD_get_response_header(request.response, "Content-Range");

    if (request.status == MHD_HTTP_PARTIAL_CONTENT) {
        REQUIRE(part.first >= 0 && part.size_bytes >= 1 &&
                part.size_bytes <= size_bytes - part.first);
        REQUIRE(range &&
                text_equal(range, word_printf("bytes %" PRId64 "-%" PRId64 "/%" PRId64, part.first,
                                              part.first + part.size_bytes - 1, size_bytes)
                                      .text));
    } else if (is_served) {
        REQUIRE(request.status == MHD_HTTP_OK && part.first == 0 && part.size_bytes == size_bytes);
    } else {
        REQUIRE(request.status == MHD_HTTP_RANGE_NOT_SATISFIABLE && range);
    }
    MHD_destroy_response(request.response);
    return request.status == MHD_HTTP_PARTIAL_CONTENT;
}

static bool parse_range(struct input input)
{
    char *header = input_string(input);

    REQUIRE(!reply_to_range(header, 0));
    reply_to_range(header, 1000);
    const bool is_part = reply_to_range(header, FILE_MAX_BYTES);
    free(header);
    return is_part;
}

bool fuzz_one(struct input input)
{
    static const struct choice choices[] = {{'l', parse_link},
                                            {'f', read_link},
                                            {'x', find_caller},
                                            {'p', choose_proxy},
                                            {'r', parse_range}};

    return input_choose(input, choices, COUNT_OF(choices));
}
