/* Whose a folder is, and acting as that user. */
#pragma once

#include "common/error.h"

/* Whether it is there, but is another user's, and closed to this one. */
bool owner_is_another(const char *folder);
/* Root becomes the folder's owner for good, so that it leaves no file there that the owner cannot
 * read, and follows no link of the owner's with its own rights. Others stay as they are. */
bool owner_become(const char *folder, struct error *err);
/* Another process that is `lull-agent run` under a user other than this folder's owner, or 0. */
int owner_find_other_agent(const char *folder);
