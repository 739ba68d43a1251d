/* Passwords for secret keys: typed unseen at a terminal, or else one line of standard input. */
#pragma once

#include "common/minisign.h"

password_source password_for_key;
/* At a terminal, asks twice. */
bool password_choose(struct text *password, struct error *err);
