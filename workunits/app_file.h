/* app.json as a person wrote it, made into the one spelling that a manifest has. */
#pragma once

#include "workunits/loose_json.h"

/* The caller calls loose_json_free afterwards, whether or not this succeeds. */
bool app_file_read(const char *path, struct loose_json *file, struct error *err);
