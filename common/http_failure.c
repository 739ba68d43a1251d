#include "common/http_failure.h"

#include <errno.h>
#include <string.h>

#include "common/authorities.h"

static long info_of(const struct http_failure *failure, CURLINFO which)
{
    long value = 0;

    curl_easy_getinfo(failure->easy, which, &value);
    return value;
}

static bool is_about_certificate(CURLcode code)
{
    return code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
}

/* A proxy that speaks TLS is checked before it is asked for a tunnel. */
static bool is_proxys_certificate(const struct http_failure *failure)
{
    return is_about_certificate(failure->code) && failure->proxy->has_tls &&
           !info_of(failure, CURLINFO_HTTP_CONNECTCODE);
}

bool http_failure_wants_chain(const struct http_failure *failure)
{
    return failure->code == CURLE_PEER_FAILED_VERIFICATION && !is_proxys_certificate(failure);
}

static const char *cause_of(const struct http_failure *failure)
{
    const long cause = info_of(failure, CURLINFO_OS_ERRNO);

    return failure->code == CURLE_COULDNT_CONNECT && cause ? strerror((int)cause) : failure->detail;
}

static bool wants_login(const struct http_failure *failure)
{
    const long socks = info_of(failure, CURLINFO_PROXY_ERROR);

    return info_of(failure, CURLINFO_HTTP_CONNECTCODE) == 407 ||
           (failure->code == CURLE_PROXY &&
            (socks == CURLPX_NO_AUTH || socks == CURLPX_USER_REJECTED));
}

static bool explain_proxy(const struct http_failure *failure, struct error *err)
{
    const struct proxy *proxy = failure->proxy;
    const long status = info_of(failure, CURLINFO_HTTP_CONNECTCODE);
    const char *url = failure->url->text;

    error_record(err, ERR_NETWORK, "the proxy %s, which %s names, ", proxy->name.text,
                 proxy->variable);
    if (failure->code == CURLE_COULDNT_RESOLVE_PROXY)
        error_append(err, "cannot be found. Check its name, or unset that variable");
    else if (failure->code == CURLE_COULDNT_CONNECT)
        error_append(err,
                     "cannot be reached (%s). Check that it is running, or unset that variable",
                     cause_of(failure));
    else if (is_proxys_certificate(failure))
        error_append(err, "has a certificate that is not trusted. Name its authority's in "
                          "SSL_CERT_FILE, or write http:// if it takes plain connections");
    else if (wants_login(failure) && proxy->has_login)
        error_append(err, "did not accept the user name and password. Correct them there");
    else if (wants_login(failure))
        error_append(err, "wants a password. Put USER:PASSWORD@ before its name there");
    else if (status >= 500)
        error_append(err, "could not reach %s (HTTP status %ld). The server may be down", url,
                     status);
    else if (status >= 300 || failure->code == CURLE_PROXY)
        error_append(err,
                     "refused a tunnel to %s (%s). Ask whoever runs it to allow port %d, or list "
                     "the host in no_proxy",
                     url, status ? word_printf("HTTP status %ld", status).text : failure->detail,
                     failure->url->port);
    else
        error_append(err, "brought no answer from %s: %s", url, failure->detail);
    return false;
}

static bool explain_network(const struct http_failure *failure, struct error *err)
{
    const struct url *url = failure->url;
    const long cause =
        failure->code == CURLE_COULDNT_CONNECT ? info_of(failure, CURLINFO_OS_ERRNO) : 0;

    if (failure->code == CURLE_COULDNT_RESOLVE_HOST)
        return error_set(err, ERR_NETWORK,
                         "cannot find the address of %s. Check the link and this machine's "
                         "network; if that needs a proxy, set https_proxy",
                         url->host);
    if (cause == ECONNREFUSED)
        return error_set(err, ERR_NETWORK,
                         "%s refused the connection: its server is not running, or not on port %d. "
                         "Try again later, or tell the project",
                         url->text, url->port);
    if (failure->code == CURLE_OPERATION_TIMEDOUT || cause == ETIMEDOUT)
        return error_set(err, ERR_NETWORK,
                         "%s did not answer in time. It may be down, or a firewall may block port "
                         "%d; if this network needs a proxy, set https_proxy",
                         url->text, url->port);
    return error_set(err, ERR_NETWORK, "cannot reach %s: %s", url->text, cause_of(failure));
}

bool http_failure_explain(const struct http_failure *failure, struct error *err)
{
    if (failure->code == CURLE_SSL_PINNEDPUBKEYNOTMATCH)
        return error_set(err, ERR_UNTRUSTED,
                         "the TLS key of %s does not match the pin in the link: the link is out of "
                         "date, or something else is answering there. Ask the project for its "
                         "current link",
                         failure->url->text);
    if (is_about_certificate(failure->code) && !is_proxys_certificate(failure))
        return authorities_explain(failure->url, &failure->chain, failure->detail, err);
    return failure->proxy->url[0] ? explain_proxy(failure, err) : explain_network(failure, err);
}
