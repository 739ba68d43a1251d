/* How fast each caller has been asking. A caller may run two seconds' worth of requests ahead. */
#pragma once

#include "common/base.h"

struct rates;

/* 0 is no limit. Free it with free(). */
struct rates *rates_new(int64_t per_second);
/* Counts a request, unless it is one too many. From any thread. */
bool rates_allow(struct rates *rates, uint64_t caller, int64_t now_ns);
