/* Whose a folder is, and who else runs an agent. */
#pragma once

#include <stdbool.h>

/* Whether it is there, but is another user's, and closed to this one. */
bool owner_is_another(const char *folder);
/* Another process that is `lull-agent run` under a user other than this folder's owner, or 0. */
int owner_find_other_agent(const char *folder);
