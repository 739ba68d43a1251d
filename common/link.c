#include "common/link.h"

#include <ctype.h>
#include <curl/curl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/file.h"
#include "common/value.h"

#define LINK_FORMAT 1
#define LINK_MAX_BYTES (4 * KIB)
#define PASTED_AROUND " \t\r\n\"'<>"

static bool split_url(struct url *url)
{
    CURLU *parts = curl_url();
    char *host = NULL, *port = NULL;
    const bool ok = parts && curl_url_set(parts, CURLUPART_URL, url->text, 0) == CURLUE_OK &&
                    curl_url_get(parts, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
                    curl_url_get(parts, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) == CURLUE_OK;

    if (ok) {
        const char *bare = host + (host[0] == '[');

        snprintf(url->host, sizeof url->host, "%.*s", (int)strcspn(bare, "]"), bare);
        url->port = (int)strtol(port, NULL, 10);
    }
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parts);
    return ok;
}

bool url_parse(const char *text, struct url *url, struct error *err)
{
    size_t size = strlen(text);

    while (size > 0 && text[size - 1] == '/')
        size--;
    /* The other messages would show it. */
    if (strchr(text, '@'))
        return error_set(err, ERR_INVALID, "a URL may not hold a user's name or a password");
    if (strncasecmp(text, "https://", 8) != 0)
        return error_set(err, ERR_INVALID, "\"%.60s\" does not begin with https://", text);
    if (size >= sizeof url->text)
        return error_set(err, ERR_INVALID, "a URL has at most %d characters", URL_BYTES - 1);
    for (size_t i = 0; i < size; i++)
        if (!isalnum((unsigned char)text[i]) && !strchr(".-_:/[]", text[i]))
            return error_set(err, ERR_INVALID,
                             "the URL \"%s\" may hold only letters, digits and . - _ : / [ ]",
                             text);
    snprintf(url->text, sizeof url->text, "https://%.*s", (int)(GREATER(size, 8) - 8), text + 8);
    return (text[8] != '/' && split_url(url)) ||
           error_set(err, ERR_INVALID, "\"%s\" is not of the form https://HOST:PORT", text);
}

static bool parse_field(const char *name, const char *value, struct link *link)
{
    struct error unused;
    struct hash token;

    if (text_equal(name, "root"))
        return base64_parse(value, &link->root, sizeof link->root, BASE64_URL);
    if (text_equal(name, "serial"))
        return value_parse_between(name, value, 0, INT64_MAX, &link->serial, &unused);
    if (text_equal(name, "pin"))
        return link->has_pin = base64_parse(value, &link->pin, sizeof link->pin, BASE64_URL);
    if (text_equal(name, "token")) {
        snprintf(link->token, sizeof link->token, "%s", value);
        return base64_parse(value, &token, sizeof token, BASE64_URL);
    }
    return true;
}

static bool parse_fragment(char *fragment, struct link *link, struct error *err)
{
    char *rest = NULL;

    for (char *field = strtok_r(fragment, ",", &rest); field; field = strtok_r(NULL, ",", &rest)) {
        char *value = strchr(field, '=');

        if (value)
            *value++ = '\0';
        if (value && text_equal(field, "v") && strtol(value, NULL, 10) > LINK_FORMAT)
            return error_set(err, ERR_INVALID, "the link needs a newer version of lull");
        if (!value || !parse_field(field, value, link))
            return error_set(err, ERR_INVALID,
                             "the link is damaged or cut short at \"%.10s\"; copy all of it again",
                             field);
    }
    return minisign_check_public(&link->root) ||
           error_set(err, ERR_INVALID,
                     "the link has no root key after its #; copy all of it again");
}

bool link_parse(const char *text, struct link *link, struct error *err)
{
    char *copy = string_copy(text + strspn(text, PASTED_AROUND));
    size_t size = strlen(copy);

    while (size > 0 && strchr(PASTED_AROUND, copy[size - 1]))
        copy[--size] = '\0';
    char *fragment = copy + strcspn(copy, "#");
    if (*fragment)
        *fragment++ = '\0';
    *link = (struct link){0};
    const bool ok = (url_parse(copy, &link->url, err) || error_prefix(err, "not a link")) &&
                    parse_fragment(fragment, link, err);
    free(copy);
    return ok;
}

bool link_read(const char *link_or_path, struct link *link, struct error *err)
{
    struct text content = {0};

    if (strstr(link_or_path, "://"))
        return link_parse(link_or_path, link, err);
    /* What may be part of a link is cut short, for its token's sake. */
    const bool is_path = strchr(link_or_path, '/') && !strchr(link_or_path, '=');
    if (!file_exists(link_or_path))
        return error_set(err, ERR_INVALID,
                         "\"%.*s\" is neither a link, which begins with https://, nor a file",
                         is_path ? 500 : 40, link_or_path);
    const bool ok = file_read_text(link_or_path, LINK_MAX_BYTES, &content, err) &&
                    (link_parse(content.bytes, link, err) || error_prefix(err, "%s", link_or_path));
    text_free(&content);
    return ok;
}

/* The root key comes last, so that a link cut short anywhere is refused. */
void link_add(struct text *text, const struct link *link)
{
    text_printf(text, "%s/#v=%d,serial=%" PRId64, link->url.text, LINK_FORMAT, link->serial);
    if (link->has_pin) {
        text_add_string(text, ",pin=");
        base64_add(text, &link->pin, sizeof link->pin, BASE64_URL);
    }
    if (link->token[0])
        text_printf(text, ",token=%s", link->token);
    text_add_string(text, ",root=");
    base64_add(text, &link->root, sizeof link->root, BASE64_URL);
}
