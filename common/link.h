/* A link: a project's URL, with what is needed to trust it in the fragment. */
#pragma once

#include "common/hash.h"
#include "common/minisign.h"

#define URL_BYTES 160
#define TOKEN_CHARACTERS 43

struct url {
    char text[URL_BYTES]; /* with no slash at the end */
    char host[URL_BYTES]; /* an IPv6 address has no brackets here */
    int port;
};

struct link {
    struct url url;
    struct public_key root;
    int64_t serial; /* the least trust serial to accept */
    bool has_pin;
    struct hash pin; /* of the TLS certificate's public key */
    char token[TOKEN_CHARACTERS + 1];
};

/* Takes https://HOST[:PORT][/PATH], in characters that a shell leaves alone. */
bool url_parse(const char *text, struct url *url, struct error *err);
/* Forgives the spaces, quotes and angle brackets that come with pasting. */
bool link_parse(const char *text, struct link *link, struct error *err);
/* The same for what a person typed, which may also be the path of a file that holds a link. */
bool link_read(const char *link_or_path, struct link *link, struct error *err);
void link_add(struct text *text, const struct link *link);
