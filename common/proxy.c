#include "common/proxy.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/value.h"

/* The name of the first that is set and not empty. */
static const char *first_set(const char *const *variables, const char **value)
{
    for (; *variables; variables++)
        if ((*value = getenv(*variables)) && **value)
            return *variables;
    return NULL;
}

/* `entry` is an address, with or without /BITS. */
static bool is_in_network(int family, const unsigned char *address, char *entry)
{
    int64_t bits = family == AF_INET ? 32 : 128;
    char *slash = strchr(entry, '/');
    unsigned char network[16];
    struct error unused;

    if (slash && !value_parse_between("bits", slash + 1, 0, bits, &bits, &unused))
        return false;
    entry += entry[0] == '[';
    entry[strcspn(entry, "]/")] = '\0';
    if (inet_pton(family, entry, network) != 1)
        return false;
    for (int64_t i = 0; i < bits; i++)
        if ((address[i / 8] ^ network[i / 8]) & (0x80 >> i % 8))
            return false;
    return true;
}

static bool is_in_domain(const char *host, const char *entry)
{
    const char *domain = entry + strspn(entry, "*.");
    const size_t size = strlen(domain), host_size = strlen(host);

    if (size == 0 || size > host_size)
        return false;
    const char *tail = host + host_size - size;
    return strcasecmp(tail, domain) == 0 && (tail == host || tail[-1] == '.');
}

static bool is_exempt(const char *host)
{
    unsigned char address[16];
    const int family = strchr(host, ':') ? AF_INET6 : AF_INET;
    const bool is_address = inet_pton(family, host, address) == 1;
    const char *listed;
    bool found = false;

    /* To a proxy, loopback would mean the proxy itself. */
    if (text_equal(host, "localhost") || text_equal(host, "127.0.0.1") || text_equal(host, "::1"))
        return true;
    if (!first_set((const char *[]){"no_proxy", "NO_PROXY", NULL}, &listed))
        return false;
    char *list = string_copy(listed), *rest = NULL;
    for (char *entry = strtok_r(list, ", \t", &rest); entry && !found;
         entry = strtok_r(NULL, ", \t", &rest))
        found = text_equal(entry, "*") ||
                (is_address ? is_in_network(family, address, entry) : is_in_domain(host, entry));
    free(list);
    return found;
}

/* Gives the form of each scheme in which the proxy looks names up, or NULL. */
static const char *choose_scheme(const char *given, size_t size)
{
    static const char *const schemes[][2] = {
        {"http", "http"},       {"https", "https"},    {"socks", "socks4a"},  {"socks4", "socks4a"},
        {"socks4a", "socks4a"}, {"socks5", "socks5h"}, {"socks5h", "socks5h"}};

    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        if (strlen(schemes[i][0]) == size && strncasecmp(given, schemes[i][0], size) == 0)
            return schemes[i][1];
    return NULL;
}

static bool find_name(struct proxy *proxy)
{
    CURLU *parts = curl_url();
    char *host = NULL, *port = NULL;
    const bool ok =
        parts &&
        curl_url_set(parts, CURLUPART_URL, proxy->url, CURLU_NON_SUPPORT_SCHEME) == CURLUE_OK &&
        curl_url_get(parts, CURLUPART_HOST, &host, 0) == CURLUE_OK;

    if (ok) {
        curl_url_get(parts, CURLUPART_PORT, &port, 0);
        proxy->name = word_printf("%.80s:%s", host, port ? port : proxy->has_tls ? "443" : "1080");
    }
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parts);
    return ok;
}

static bool parse(const char *setting, struct proxy *proxy)
{
    const char *mark = strstr(setting, "://"), *rest = mark ? mark + 3 : setting;
    const char *scheme = mark ? choose_scheme(setting, (size_t)(mark - setting)) : "http";
    const char *at = strrchr(rest, '@');

    /* Otherwise part of the password would be taken for the host, to be looked up and shown. */
    if (!scheme || (at && at != rest + strcspn(rest, "@/?#")))
        return false;
    proxy->has_tls = text_equal(scheme, "https");
    proxy->has_login = at != NULL;
    return snprintf(proxy->url, sizeof proxy->url, "%s://%s", scheme, rest) < PROXY_URL_BYTES &&
           find_name(proxy);
}

bool proxy_choose(const char *host, struct proxy *proxy, struct error *err)
{
    static const char *const variables[] = {"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY",
                                            NULL};
    const char *setting = "";

    *proxy = (struct proxy){.variable = is_exempt(host) ? NULL : first_set(variables, &setting)};
    return !proxy->variable || parse(setting, proxy) ||
           error_set(
               err, ERR_NETWORK,
               "%s does not name a proxy: write it as http://HOST:PORT or "
               "http://USER:PASSWORD@HOST:PORT (or https, socks4 or socks5), with any @ / ? # "
               "in the password as %%40 %%2F %%3F %%23",
               proxy->variable);
}
