#include "workunits/table_text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/decoder.h"
#include "common/file.h"

#define CHUNK_BYTES 16384

struct copying {
    struct table_text *text;
    bool after_return;
    int64_t line, line_bytes;
};

static bool check_format(const char *start, struct error *err)
{
    static const char *const others[][2] = {
        {"PK\3\4", "a workbook (.xlsx or .ods) or a zip file: save the sheet as CSV"},
        {"\xd0\xcf\x11\xe0", "a workbook (.xls): save the sheet as CSV"},
        {"\x1f\x8b", "compressed with gzip: unpack it first"},
        {"\x28\xb5\x2f\xfd", "compressed with zstd: unpack it first"},
        {"PAR1\x15", "a Parquet file: save it as CSV"},
        {"\x93NUMPY", "a .npy file: save it as CSV"},
    };

    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (text_starts_with(start, others[i][0]))
            return error_set(err, ERR_INVALID, "it is %s", others[i][1]);
    return true;
}

static bool copy(void *context, const char *plain, size_t size, bool is_stray, struct error *err)
{
    struct copying *copying = context;
    struct table_text *text = copying->text;

    if (is_stray && !text->foreign_line)
        text->foreign_line = copying->line;
    for (const char *at = plain; at < plain + size; at++) {
        const bool is_counted = copying->after_return && *at == '\n';

        if (!*at)
            return error_set(err, ERR_INVALID,
                             "line %" PRId64 " holds a NUL byte: save the table as text, in UTF-8",
                             copying->line);
        text->has_commas |= *at == ',';
        copying->after_return = *at == '\r';
        if (is_counted)
            continue;
        if (putc_unlocked(*at == '\r' ? '\n' : *at, text->file) == EOF)
            return error_errno(err, TABLE_COPY_FAILURE);
        text->size_bytes++;
        if (*at == '\r' || *at == '\n') {
            copying->line++;
            copying->line_bytes = 0;
        } else if (++copying->line_bytes > text->longest_bytes) {
            text->longest_bytes = copying->line_bytes;
            text->longest_line = copying->line;
        }
    }
    return true;
}

/* It is short only at the end, and has a NUL after it. */
static bool read_chunk(int fd, char chunk[CHUNK_BYTES + 1], size_t *size, struct error *err)
{
    ssize_t part = 1;

    for (*size = 0; part && *size < CHUNK_BYTES; *size += (size_t)GREATER(part, 0))
        if ((part = read(fd, chunk + *size, CHUNK_BYTES - *size)) < 0 && errno != EINTR)
            return error_errno(err, "cannot read it");
    chunk[*size] = '\0';
    return true;
}

bool table_text_make_private_file(FILE **file, struct error *err)
{
    const char *folder = getenv("TMPDIR");
    struct path path = path_join(folder && folder[0] ? folder : "/tmp", "lull-table-XXXXXX");
    int fd = mkostemp(path.text, O_CLOEXEC);

    if (fd < 0)
        return error_errno(err, "cannot make %s", path.text);
    unlink(path.text);
    *file = fdopen(fd, "w+");
    if (!*file)
        file_close(&fd);
    return *file || error_errno(err, "cannot open %s", path.text);
}

static bool check_size(int64_t size_bytes, int64_t limit_bytes, struct error *err)
{
    return size_bytes <= limit_bytes ||
           error_set(err, ERR_TOO_LARGE, "it is larger than the limit of %s",
                     word_bytes(limit_bytes).text);
}

bool table_text_open(int fd, const char *encoding, int64_t limit_bytes, struct table_text *text,
                     struct error *err)
{
    struct copying copying = {text, .line = 1};
    struct decoder decoder = {encoding, copy, .context = &copying};
    char chunk[CHUNK_BYTES + 1];
    size_t size = CHUNK_BYTES;
    struct stat status;

    *text = (struct table_text){0};
    /* A pipe shows its size only as it is copied, and an encoding may add to a file's. */
    bool ok = (fstat(fd, &status) != 0 || check_size(status.st_size, limit_bytes, err)) &&
              table_text_make_private_file(&text->file, err);
    while (ok && size == CHUNK_BYTES)
        ok = read_chunk(fd, chunk, &size, err) && (decoder.has_begun || check_format(chunk, err)) &&
             decoder_add(&decoder, chunk, size, size < CHUNK_BYTES, err) &&
             check_size(text->size_bytes, limit_bytes, err);
    decoder_close(&decoder);
    if (decoder.is_broken)
        return error_set(err, ERR_INVALID, "line %" PRId64 " is not valid %.60s", copying.line,
                         decoder.encoding);
    return ok && (fseeko(text->file, 0, SEEK_SET) == 0 || error_errno(err, TABLE_COPY_FAILURE));
}

void table_text_close(struct table_text *text)
{
    if (text->file)
        fclose(text->file);
    text->file = NULL;
}
