/* Fetching an output as .npy, whose hash is known only for the part after its header. */
#pragma once

#include "common/http.h"

/* `api_path` and `target` are those of the raw file, and `ref` describes it. Both get ".npy". */
bool npy_download(struct http *http, const char *api_path, const struct file_ref *ref,
                  const char *target, struct error *err);
