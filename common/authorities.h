/* This machine's certificate authorities, and why they do not vouch for a server. libcurl decides
 * whether to trust one; this only explains a refusal. */
#pragma once

#include "common/link.h"

/* NULL if there is none in the usual places. */
const char *authorities_file(void);
/* Sets ERR_UNTRUSTED and yields false. `chain` is what the server showed, as PEM, and may be empty;
 * `detail` is libcurl's account, for when the chain does not explain it. */
bool authorities_explain(const struct url *url, const struct text *chain, const char *detail,
                         struct error *err);
