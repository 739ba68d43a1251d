#include "server/http/address.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <sodium.h>
#include <string.h>

#include "common/value.h"

#define FOUR_AT 12
#define SEPARATORS ", \t"

static const struct address any_four = {{[10] = 0xff, [11] = 0xff}};

static bool is_four(const struct address *address)
{
    return memcmp(address, &any_four, FOUR_AT) == 0;
}

static struct address keep_bits(struct address address, int bits)
{
    for (int i = bits / 8; i < (int)sizeof address.bytes; i++)
        address.bytes[i] &= i == bits / 8 ? 0xff00 >> bits % 8 : 0;
    return address;
}

struct address address_of_socket(const struct sockaddr *socket)
{
    struct address address = any_four;

    if (socket->sa_family == AF_INET6)
        memcpy(address.bytes, &((const struct sockaddr_in6 *)socket)->sin6_addr, sizeof address);
    else
        memcpy(address.bytes + FOUR_AT, &((const struct sockaddr_in *)socket)->sin_addr, 4);
    return address;
}

static unsigned char secret[crypto_shorthash_KEYBYTES];

static void make_secret(void)
{
    crypto_shorthash_keygen(secret);
}

static uint64_t key_of(struct address holder)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    uint64_t key;

    pthread_once(&once, make_secret);
    crypto_shorthash((unsigned char *)&key, holder.bytes, sizeof holder.bytes, secret);
    return key;
}

uint64_t address_holder_key(const struct address *address)
{
    return key_of(is_four(address) ? *address : keep_bits(*address, 64));
}

uint64_t address_network_key(const struct address *address)
{
    return key_of(keep_bits(*address, is_four(address) ? 8 * FOUR_AT + 24 : 48));
}

struct word address_format(const struct address *address)
{
    struct word word = {""};

    inet_ntop(is_four(address) ? AF_INET : AF_INET6,
              address->bytes + (is_four(address) ? FOUR_AT : 0), word.text, sizeof word.text);
    return word;
}

struct word address_network(const struct address *address)
{
    const unsigned char *bytes = address->bytes;

    if (is_four(address))
        return word_printf("%d.%d.%d.0/24", bytes[FOUR_AT], bytes[FOUR_AT + 1], bytes[FOUR_AT + 2]);
    return word_printf("%02x%02x:%02x%02x:%02x%02x::/48", bytes[0], bytes[1], bytes[2], bytes[3],
                       bytes[4], bytes[5]);
}

static bool parse_address(const char *text, struct address *address)
{
    *address = any_four;
    return inet_pton(AF_INET, text, address->bytes + FOUR_AT) == 1 ||
           inet_pton(AF_INET6, text, address->bytes) == 1;
}

static bool parse_network(struct word item, struct proxy_network *network)
{
    const int most_bits = strchr(item.text, ':') ? 128 : 32;
    char *slash = strchr(item.text, '/');
    int64_t bits = most_bits;
    struct error unused;

    if (slash)
        *slash = '\0';
    if (!parse_address(item.text, &network->first) ||
        (slash && !value_parse_between("bits", slash + 1, 1, most_bits, &bits, &unused)))
        return false;
    network->bits = 128 - most_bits + (int)bits;
    network->first = keep_bits(network->first, network->bits);
    return true;
}

bool proxies_parse(const char *list, struct proxies *proxies, struct error *err)
{
    proxies->count = 0;
    for (size_t size; *(list += strspn(list, SEPARATORS)); list += size) {
        size = strcspn(list, SEPARATORS);
        const struct word item = word_printf("%.*s", (int)size, list);

        if (proxies->count == PROXIES_MAX)
            return error_set(err, ERR_INVALID, "there are more than %d proxies; name a network",
                             PROXIES_MAX);
        if (!parse_network(item, &proxies->networks[proxies->count++]))
            return error_set(err, ERR_INVALID,
                             "\"%s\" among the proxies is not an address, such as 127.0.0.1, or a "
                             "network, such as 10.0.0.0/8",
                             item.text);
    }
    return true;
}

bool proxies_include(const struct proxies *proxies, const struct address *address)
{
    for (int i = 0; i < proxies->count; i++) {
        const struct address first = keep_bits(*address, proxies->networks[i].bits);

        if (memcmp(&first, &proxies->networks[i].first, sizeof first) == 0)
            return true;
    }
    return false;
}

/* Some proxies add the port, as 192.0.2.1:5000 or [2001:db8::1]:5000. */
static bool parse_hop(struct word hop, struct address *address)
{
    const bool has_brackets = hop.text[0] == '[';

    if (parse_address(hop.text, address))
        return true;
    hop.text[strcspn(hop.text, has_brackets ? "]" : ":")] = '\0';
    return parse_address(hop.text + has_brackets, address);
}

struct address proxies_find_caller(const struct proxies *proxies, struct address peer,
                                   const char *forwarded_for)
{
    size_t end = strlen(forwarded_for);

    for (struct address hop; proxies_include(proxies, &peer); peer = hop) {
        while (end > 0 && strchr(SEPARATORS, forwarded_for[end - 1]))
            end--;
        size_t start = end;
        while (start > 0 && !strchr(SEPARATORS, forwarded_for[start - 1]))
            start--;
        if (!parse_hop(word_printf("%.*s", (int)(end - start), forwarded_for + start), &hop))
            break;
        end = start;
    }
    return peer;
}
