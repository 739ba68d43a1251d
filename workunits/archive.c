#include "workunits/archive.h"

#include <errno.h>
#include <unistd.h>

#include "common/transfer.h"

static struct path draft_of(const struct archive *archive, const char *name)
{
    return path_printf("%s/%s" PARTIAL_SUFFIX, archive->folder, name);
}

bool archive_create(const struct archive *archive, const char *name, FILE **file, struct error *err)
{
    const struct path draft = draft_of(archive, name);

    *file = NULL;
    return folder_make(path_parent(draft.text).text, 0777, err) &&
           ((*file = fopen(draft.text, "w+e")) || error_errno(err, "cannot write %s", draft.text));
}

static bool give_name(const struct archive *archive, const char *name, FILE *file,
                      struct error *err)
{
    const struct path path = path_join(archive->folder, name);

    return ((fflush(file) == 0 && !ferror(file)) ||
            error_errno(err, "cannot write %s", path.text)) &&
           file_commit(fileno(file), draft_of(archive, name).text, path.text, err);
}

bool archive_commit(struct archive *archive, const char *name, FILE *file, struct error *err)
{
    return give_name(archive, name, file, err) && archive_list(archive, name, NULL, err);
}

bool archive_write(struct archive *archive, const char *name, const struct text *content,
                   struct error *err)
{
    FILE *file;

    if (!archive_create(archive, name, &file, err))
        return false;
    fwrite(text_string(content), 1, content->size, file);
    const bool ok = archive_commit(archive, name, file, err);
    fclose(file);
    return ok;
}

bool archive_list(struct archive *archive, const char *name, const struct hash *sha256,
                  struct error *err)
{
    struct file_ref found;
    int fd = -1;
    const bool ok = sha256 || (file_open(path_join(archive->folder, name).text, &fd, NULL, err) &&
                               hash_file(fd, &found, err));

    file_close(&fd);
    return ok && (fprintf(archive->sums, "%s  %s\n",
                          hash_format(sha256 ? sha256 : &found.sha256).text, name) > 0 ||
                  error_errno(err, "cannot write %s", draft_of(archive, ARCHIVE_SUMS).text));
}

bool archive_begin(struct archive *archive, const char *folder, struct error *err)
{
    const struct path sums = path_join(folder, ARCHIVE_SUMS);

    *archive = (struct archive){.folder = folder};
    return (unlink(sums.text) == 0 || errno == ENOENT ||
            error_errno(err, "cannot replace %s", sums.text)) &&
           archive_create(archive, ARCHIVE_SUMS, &archive->sums, err);
}

bool archive_seal(struct archive *archive, struct error *err)
{
    return give_name(archive, ARCHIVE_SUMS, archive->sums, err);
}

void archive_close(struct archive *archive)
{
    if (!archive->sums)
        return;
    fclose(archive->sums);
    unlink(draft_of(archive, ARCHIVE_SUMS).text);
}
