/* Takes out of a host's message what would tell its readers whose machine it came from. */
#pragma once

#include <stddef.h>

/* Copies what fits, with [host] for the host's name, [address] for any IP address, and [user] for
 * the name of any home folder. */
void anonymity_copy(char *to, size_t size, const char *message, const char *host_name);
