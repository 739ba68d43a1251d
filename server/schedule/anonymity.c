#include "server/schedule/anonymity.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "common/text.h"

#define HOMES "/home/"
/* A shorter name tells nobody anything, and is often a word of the message. */
#define LEAST_NAME_BYTES 3

static bool is_in_word(char character)
{
    return isalnum((unsigned char)character);
}

/* Each of these gives the size of what it finds at `at`, or 0. */

/* With its domain or without, whichever the host gave at joining. */
static size_t match_name(const char *at, const char *host_name)
{
    const size_t whole = strlen(host_name), first = strcspn(host_name, ".");
    size_t size = strncasecmp(at, host_name, whole) == 0 && !is_in_word(at[whole]) ? whole : first;

    if (size < LEAST_NAME_BYTES || strncasecmp(at, host_name, size) != 0 || is_in_word(at[size]))
        return 0;
    while (at[size] == '.' && is_in_word(at[size + 1]))
        for (size++; is_in_word(at[size]) || at[size] == '-';)
            size++;
    return size;
}

/* The longest that is an address, since a port or a full stop may follow. */
static size_t match_address(const char *at)
{
    struct in6_addr unused;

    for (size_t size = LESSER(strspn(at, "0123456789abcdefABCDEF.:"), INET6_ADDRSTRLEN); size > 2;
         size--) {
        const struct word word = word_printf("%.*s", (int)size, at);

        /* C++ names such as add::face have no digit. */
        if (!is_in_word(at[size]) && strpbrk(word.text, "0123456789") &&
            (inet_pton(AF_INET, word.text, &unused) == 1 ||
             inet_pton(AF_INET6, word.text, &unused) == 1))
            return size;
    }
    return 0;
}

static size_t match_home(const char *at)
{
    const size_t size = text_starts_with(at, HOMES) ? strcspn(at + strlen(HOMES), "/ :,;\"')") : 0;

    return size ? strlen(HOMES) + size : 0;
}

void anonymity_copy(char *to, size_t size, const char *message, const char *host_name)
{
    struct text text = {0};
    size_t found;

    for (const char *at = message; *at; at += found) {
        const bool begins_word = at == message || !is_in_word(at[-1]);

        if ((found = match_home(at)))
            text_add_string(&text, HOMES "[user]");
        else if (begins_word && (found = match_address(at)))
            text_add_string(&text, "[address]");
        else if (begins_word && (found = match_name(at, host_name)))
            text_add_string(&text, "[host]");
        else
            text_add(&text, at, found = 1);
    }
    text_copy_printable(to, size, text_string(&text));
    text_free(&text);
}
