/* Publishing, for the commands that do it. */
#pragma once

#include "workunits/bundle.h"
#include "workunits/session.h"

/* Checks that agents would run it, sends the files that the server lacks, and then the manifest. */
bool publish_bundle(struct session *session, const struct bundle *bundle, json_t **reply,
                    struct error *err);
