/* A project's bundles and inputs on this machine, each named by its hash. Nothing in the cache is
 * trusted: a manifest's signature is checked whenever it is read, and a file's hash before a load.
 */
#pragma once

#include "common/file.h"
#include "common/http.h"
#include "common/runner_client.h"
#include "common/trust.h"

struct path cache_path(const char *project_folder, const struct hash *sha256);
/* `project_folder` must outlast it. */
struct file_locator cache_locator(const char *project_folder);

/* From the cache, or else the server. The text is parsed only once a trusted key is seen to have
 * signed it. */
bool cache_get_manifest(const char *project_folder, struct http *http, const struct trust *trust,
                        const struct hash *id, struct text *text, struct manifest **manifest,
                        struct public_key *signer, struct error *err);
/* Whether the file is there, which also marks it as recently used. */
bool cache_has(const char *project_folder, const struct file_ref *file, bool checks_hash);
bool cache_download(const char *project_folder, struct http *http, const struct bundle_file *file,
                    struct error *err);
/* Removes the files that have gone unused for longest, until those that are not `needed` fit.
 * `needed` is an object whose keys are hashes. Returns false if some were too new to remove.
 * Adds the size of the spare files that are left to *kept_bytes. */
bool cache_trim(const char *project_folder, int64_t most_bytes, const json_t *needed,
                int64_t *kept_bytes);
