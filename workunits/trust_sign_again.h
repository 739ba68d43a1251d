/* `lull trust sign-again`: another key's signature for a bundle that is already published. */
#pragma once

#include "workunits/session.h"

/* The session must have followed the trust file. */
bool trust_sign_again(const struct arguments *arguments, struct session *session,
                      struct error *err);
