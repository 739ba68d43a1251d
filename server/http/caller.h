/* Where a request comes from, and whether its caller is asking too fast. */
#pragma once

#include "server/http/request.h"

/* Sets the request's `address` and `is_proxied`. */
void caller_find_address(struct request *request, const struct proxies *proxies);
/* Each counts the request, and fails with ERR_BUSY if it is one too many. A `per_second` of 0 is no
 * limit. The first is for the API, once any token has been read; the second for the dashboard. */
bool caller_check_rate(struct request *request, int64_t per_second, struct error *err);
bool caller_check_file_rate(struct request *request, int64_t per_second, struct error *err);
