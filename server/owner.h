/* Commands that root runs on a project of another user's, such as the service's. */
#pragma once

#include "common/error.h"

/* Root becomes the folder's owner for good, and says so, since that may put other paths out of its
 * reach. Others stay as they are, and so does root if it made or serves that project. */
bool owner_act_as(const char *folder, struct error *err);
/* Whether it is the folder of lull-server.service, and belongs to that service's user. */
bool owner_is_service(const char *folder);
