#include "server/upkeep/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "server/config.h"
#include "server/files/store.h"

#define ARCHIVE_TYPE "lull-backup"
#define MANIFEST_LIMIT_BYTES MIB
#define LATEST_MS (INT64_C(1) << 43)

const struct outside_part archive_outside_parts[] = {
    {"tls_certificate", "outside-tls.crt", offsetof(struct config, tls_certificate)},
    {"tls_key", "outside-tls.key", offsetof(struct config, tls_key)},
    {"s3_authority", ARCHIVE_OUTSIDE_AUTHORITY, offsetof(struct config, s3.authority)},
    {0},
};

static bool read_part(const char *name, const json_t *json, struct archive_part *part,
                      struct error *err)
{
    int mode;

    if (!archive_is_part_name(name))
        return error_set(err, ERR_INVALID, "\"%.70s\" cannot be the name of a part", name);
    text_copy_printable(part->name, sizeof part->name, name);
    if (!json_get_hash(json, "sha256", &part->ref.sha256, err) ||
        !json_get_integer(json, "size", 0, INT64_MAX, &part->ref.size_bytes, err) ||
        !json_get_int(json, "mode", 0, 0777, &mode, err))
        return error_prefix(err, "%s", name);
    part->mode = (mode_t)mode;
    return true;
}

static bool read_lists(const json_t *json, struct archive *archive, struct error *err)
{
    json_t *parts, *lacking, *item;
    const char *name;
    size_t i;

    if (!json_get_object(json, "parts", ARCHIVE_MAX_PARTS, &parts, err) ||
        !json_get_array(json, "lacking", ARCHIVE_MAX_LACKING, &lacking, err))
        return false;
    json_object_foreach(parts, name, item)
        if (!read_part(name, item, &archive->parts[archive->part_count++], err))
            return false;
    json_array_foreach(lacking, i, item)
        if (!json_is_string(item) ||
            !hash_parse(json_string_value(item), &archive->lacking[archive->lacking_count++]))
            return error_set(err, ERR_INVALID, "\"lacking\" holds something that is not a hash");
    return (archive_find_part(archive, DATABASE_FILE) && archive_find_part(archive, CONFIG_FILE)) ||
           error_set(err, ERR_INVALID, "it does not list both " DATABASE_FILE " and " CONFIG_FILE);
}

static bool read_manifest(const json_t *json, struct archive *archive, struct error *err)
{
    if (!text_equal(json_string_at(json, "type"), ARCHIVE_TYPE))
        return error_set(err, ERR_INVALID, "this is not the manifest of a lull backup");
    return json_check_format(json, ARCHIVE_FORMAT, err) &&
           json_get_integer(json, "number", 1, INT32_MAX, &archive->number, err) &&
           json_get_integer(json, "made_ms", 0, LATEST_MS, &archive->made_ms, err) &&
           json_get_integer(json, "project_created_ms", 0, LATEST_MS, &archive->project_created_ms,
                            err) &&
           (base64_parse(json_string_at(json, "root"), &archive->root, sizeof archive->root,
                         BASE64_STANDARD) ||
            error_set(err, ERR_INVALID, "\"root\" is not a public key")) &&
           read_lists(json, archive, err);
}

bool archive_read(const char *folder, struct archive *archive, struct error *err)
{
    const struct path path = path_join(folder, ARCHIVE_MANIFEST_FILE);
    json_t *json = NULL;

    *archive = (struct archive){.folder = folder};
    if (access(path.text, F_OK) != 0 && errno == ENOENT)
        return error_set(err, ERR_NOT_FOUND,
                         "%s holds no finished backup: it has no " ARCHIVE_MANIFEST_FILE, folder);
    const bool ok = json_read_file(path.text, MANIFEST_LIMIT_BYTES, &json, err) &&
                    (read_manifest(json, archive, err) || error_prefix(err, "%s", path.text));
    json_decref(json);
    return ok;
}

bool archive_write(const struct archive *archive, struct error *err)
{
    json_t *parts = json_object(), *lacking = json_array();
    struct text root = {0};

    for (const struct archive_part *part = archive->parts;
         part < archive->parts + archive->part_count; part++)
        json_object_set_new(parts, part->name,
                            json_pack("{sI so si}", "size", (json_int_t)part->ref.size_bytes,
                                      "sha256", json_from_hash(&part->ref.sha256), "mode",
                                      (int)part->mode));
    for (int i = 0; i < archive->lacking_count; i++)
        json_array_append_new(lacking, json_from_hash(&archive->lacking[i]));
    base64_add(&root, &archive->root, sizeof archive->root, BASE64_STANDARD);
    json_t *json =
        json_pack("{ss si ss sI ss sI ss sI so so}", "type", ARCHIVE_TYPE, "format", ARCHIVE_FORMAT,
                  "version", LULL_VERSION, "number", (json_int_t)archive->number, "made",
                  clock_format(archive->made_ms).text, "made_ms", (json_int_t)archive->made_ms,
                  "root", root.bytes, "project_created_ms", (json_int_t)archive->project_created_ms,
                  "parts", parts, "lacking", lacking);
    const bool ok =
        json_write_file(path_join(archive->folder, ARCHIVE_MANIFEST_FILE).text, json, 0600, err);
    json_decref(json);
    text_free(&root);
    return ok;
}

bool archive_lock(const char *folder, bool for_writing, int *fd, struct error *err)
{
    const struct path path = path_join(folder, ARCHIVE_LOCK_FILE);

    *fd = open(path.text, (for_writing ? O_RDWR | O_CREAT : O_RDONLY) | O_CLOEXEC, 0600);
    /* A copy of a backup may have come without it, and may be on a disk that cannot be written. */
    if (*fd < 0)
        return (!for_writing && errno == ENOENT) || error_errno(err, "cannot open %s", path.text);
    if (flock(*fd, (for_writing ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0)
        return true;
    return errno == EWOULDBLOCK
               ? error_set(err, ERR_BUSY, "%s is in use by another backup or restore", folder)
               : error_errno(err, "cannot lock %s", path.text);
}

struct path archive_state_path(const struct archive *archive)
{
    return path_join(archive->folder,
                     word_printf(ARCHIVE_STATE_PREFIX "%" PRId64, archive->number).text);
}

struct path archive_part_path(const struct archive *archive, const char *name)
{
    return path_join(archive_state_path(archive).text, name);
}

struct path archive_file_path(const char *folder, const struct hash *sha256)
{
    const struct word hex = hash_format(sha256);

    return path_join(folder, word_printf("files/%.2s/%s", hex.text, hex.text).text);
}

const struct archive_part *archive_find_part(const struct archive *archive, const char *name)
{
    for (int i = 0; i < archive->part_count; i++)
        if (text_equal(archive->parts[i].name, name))
            return &archive->parts[i];
    return NULL;
}

bool archive_lacks(const struct archive *archive, const struct hash *sha256)
{
    for (int i = 0; i < archive->lacking_count; i++)
        if (hash_equal(&archive->lacking[i], sha256))
            return true;
    return false;
}

bool archive_is_part_name(const char *name)
{
    return text_is_name(name) && !text_starts_with(name, DATABASE_FILE "-") &&
           !text_equal(name, FOLDER_LOCK_FILE) && !text_equal(name, STORE_LOCK_FILE);
}

bool archive_seal_copy(const char *path, mode_t mode, struct file_ref *ref, struct error *err)
{
    int fd;

    if (!file_open(path, &fd, NULL, err))
        return false;
    /* Some file systems have no modes, which is why the manifest records them. */
    const bool ok =
        ((fchmod(fd, mode) == 0 || errno == EPERM || errno == ENOTSUP) && fsync(fd) == 0)
            ? hash_file(fd, ref, err)
            : error_errno(err, "cannot write %s", path);
    close(fd);
    return ok;
}

bool archive_verify(const char *path, const struct file_ref *ref, struct error *err)
{
    int fd = -1;
    const bool ok = hash_open_checked(path, path, ref, &fd, err);

    file_close(&fd);
    return ok;
}
