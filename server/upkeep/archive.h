/* A backup's folder:
 *
 *     backup.json      the manifest. Replacing it is what makes a new backup the current one
 *     backup.lock      marks the folder as a backup's, even before the first one has finished
 *     state-N/         the parts: the database, settings, keys and links, as of the Nth backup
 *     files/XX/SHA256  each file that this database lists */
#pragma once

#include "common/file.h"
#include "common/json.h"
#include "common/minisign.h"

#define ARCHIVE_FORMAT 1
#define ARCHIVE_MANIFEST_FILE "backup.json"
#define ARCHIVE_LOCK_FILE "backup.lock"
#define ARCHIVE_STATE_PREFIX "state-"
#define ARCHIVE_MAX_PARTS 256
#define ARCHIVE_MAX_LACKING 1000

/* A setting that names a file, and the part that holds that if it is outside the project's folder.
 */
struct outside_part {
    const char *setting, *name;
    size_t offset; /* in struct config */
};

#define ARCHIVE_OUTSIDE_AUTHORITY "outside-s3-authority.pem"
/* Ends with an empty one. */
extern const struct outside_part archive_outside_parts[];

struct archive_part {
    char name[NAME_BYTES];
    struct file_ref ref;
    mode_t mode;
};

struct archive {
    const char *folder;
    int64_t number, made_ms;
    struct public_key root;
    int64_t project_created_ms;
    struct archive_part parts[ARCHIVE_MAX_PARTS];
    int part_count;
    /* Files that the project had already lost. */
    struct hash lacking[ARCHIVE_MAX_LACKING];
    int lacking_count;
};

/* ERR_NOT_FOUND if no backup there has finished. */
bool archive_read(const char *folder, struct archive *archive, struct error *err);
bool archive_write(const struct archive *archive, struct error *err);
/* Until *fd closes: one may write, or several read. ERR_BUSY otherwise. */
bool archive_lock(const char *folder, bool for_writing, int *fd, struct error *err);

struct path archive_state_path(const struct archive *archive);
struct path archive_part_path(const struct archive *archive, const char *name);
struct path archive_file_path(const char *folder, const struct hash *sha256);
/* NULL if there is none. */
const struct archive_part *archive_find_part(const struct archive *archive, const char *name);
bool archive_lacks(const struct archive *archive, const struct hash *sha256);
/* Whether a file of that name in a project's folder may be a part. The database may. */
bool archive_is_part_name(const char *name);

/* Gives a new copy of a part its mode, puts it on disk, and says what it holds. */
bool archive_seal_copy(const char *path, mode_t mode, struct file_ref *ref, struct error *err);
/* Whether the file at `path` is exactly `ref`. */
bool archive_verify(const char *path, const struct file_ref *ref, struct error *err);
