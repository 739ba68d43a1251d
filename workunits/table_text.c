#include "workunits/table_text.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/file.h"

#define CHUNK_BYTES 16384
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define UNKNOWN_CHARACTER "\xef\xbf\xbd"

struct decoder {
    struct table_text *text;
    const char *encoding;
    iconv_t from_encoding, from_windows; /* NULL until they are needed */
    bool may_be_windows, after_return;
    int64_t line, line_bytes;
    char raw[CHUNK_BYTES], plain[4 * CHUNK_BYTES];
    size_t raw_size;
};

struct signature {
    const char *bytes;
    size_t size;
    const char *name;
};

#define SIGNATURE(bytes, name)                                                                     \
    {                                                                                              \
        bytes, sizeof(bytes) - 1, name                                                             \
    }

static const struct signature marks[] = {
    SIGNATURE("\xff\xfe\0\0", "UTF-32LE"),
    SIGNATURE("\0\0\xfe\xff", "UTF-32BE"),
    SIGNATURE("\xff\xfe", "UTF-16LE"),
    SIGNATURE("\xfe\xff", "UTF-16BE"),
    {0},
};

static const struct signature other_formats[] = {
    SIGNATURE("PK\3\4", "a workbook (.xlsx or .ods) or a zip file: save the sheet as CSV"),
    SIGNATURE("\xd0\xcf\x11\xe0", "a workbook (.xls): save the sheet as CSV"),
    SIGNATURE("\x1f\x8b", "compressed with gzip: unpack it first"),
    SIGNATURE("\x28\xb5\x2f\xfd", "compressed with zstd: unpack it first"),
    SIGNATURE("PAR1\x15", "a Parquet file: save it as CSV"),
    SIGNATURE("\x93NUMPY", "a .npy file: save it as CSV"),
    {0},
};

static const char *recognise(const struct decoder *decoder, const struct signature *list)
{
    while (list->name &&
           (decoder->raw_size < list->size || memcmp(decoder->raw, list->bytes, list->size) != 0))
        list++;
    return list->name;
}

static bool open_converter(const char *encoding, iconv_t *converter, struct error *err)
{
    iconv_t opened = iconv_open("UTF-8", encoding);

    if ((intptr_t)opened == -1)
        return error_set(err, ERR_INVALID,
                         "this system has no encoding called \"%.60s\" (\"iconv -l\" lists them)",
                         encoding);
    *converter = opened;
    return true;
}

static bool choose_encoding(struct decoder *decoder, struct error *err)
{
    const char *format = recognise(decoder, other_formats), *raw = decoder->raw;

    if (format)
        return error_set(err, ERR_INVALID, "it is %s", format);
    if (recognise(decoder, marks))
        decoder->encoding = recognise(decoder, marks);
    /* Without its mark, UTF-16 shows in the zero half of each ASCII character. */
    if (!decoder->encoding && decoder->raw_size >= 4 && !raw[0] != !raw[1] && !raw[0] == !raw[2] &&
        !raw[1] == !raw[3])
        decoder->encoding = raw[0] ? "UTF-16LE" : "UTF-16BE";
    decoder->may_be_windows = !decoder->encoding;
    return open_converter(decoder->encoding ? decoder->encoding : "UTF-8", &decoder->from_encoding,
                          err);
}

static bool emit(struct decoder *decoder, const char *end, struct error *err)
{
    struct table_text *text = decoder->text;
    char *from = decoder->plain, *to = decoder->plain;

    while (!text->size_bytes && end - from >= 3 && memcmp(from, BYTE_ORDER_MARK, 3) == 0)
        from += 3;
    for (; from < end; from++) {
        const char byte = *from;
        const bool is_counted = decoder->after_return && byte == '\n';

        if (!byte)
            return error_set(err, ERR_INVALID,
                             "line %" PRId64 " holds a NUL byte: save the table as text, in UTF-8",
                             decoder->line);
        text->has_commas |= byte == ',';
        decoder->after_return = byte == '\r';
        if (is_counted)
            continue;
        *to++ = (char)(byte == '\r' ? '\n' : byte);
        if (to[-1] == '\n') {
            decoder->line++;
            decoder->line_bytes = 0;
        } else if (++decoder->line_bytes > text->longest_bytes) {
            text->longest_bytes = decoder->line_bytes;
            text->longest_line = decoder->line;
        }
    }
    const size_t size = (size_t)(to - decoder->plain);
    text->size_bytes += (int64_t)size;
    return fwrite(decoder->plain, 1, size, text->file) == size ||
           error_errno(err, "cannot write a temporary copy (see TMPDIR)");
}

/* A byte at a time, since a UTF-8 file may have had lines added by an older program. */
static bool convert_stray(struct decoder *decoder, char *byte, struct error *err)
{
    size_t left = 1, room = sizeof decoder->plain;
    char *to = decoder->plain;

    if (!decoder->may_be_windows)
        return error_set(err, ERR_INVALID, "line %" PRId64 " is not valid %.60s", decoder->line,
                         decoder->encoding);
    if (!decoder->from_windows) {
        decoder->text->foreign_line = decoder->line;
        if (!open_converter("WINDOWS-1252", &decoder->from_windows, err))
            return false;
    }
    if (iconv(decoder->from_windows, &byte, &left, &to, &room) == (size_t)-1)
        to = stpcpy(to, UNKNOWN_CHARACTER);
    return emit(decoder, to, err);
}

/* Leaves the start of a character that the chunk cuts short. */
static bool convert_chunk(struct decoder *decoder, bool is_last, struct error *err)
{
    char *from = decoder->raw;
    size_t left = decoder->raw_size;

    while (left > 0) {
        size_t room = sizeof decoder->plain;
        char *to = decoder->plain;
        const int cause =
            iconv(decoder->from_encoding, &from, &left, &to, &room) == (size_t)-1 ? errno : 0;

        if (!emit(decoder, to, err))
            return false;
        if (cause == EINVAL && !is_last)
            break;
        if (!cause || cause == E2BIG)
            continue;
        if (!convert_stray(decoder, from++, err))
            return false;
        left--;
    }
    memmove(decoder->raw, from, left);
    decoder->raw_size = left;
    return true;
}

static bool fill(struct decoder *decoder, int fd, bool *is_last, struct error *err)
{
    while (!*is_last && decoder->raw_size < CHUNK_BYTES) {
        const ssize_t size =
            read(fd, decoder->raw + decoder->raw_size, CHUNK_BYTES - decoder->raw_size);

        if (size < 0 && errno != EINTR)
            return error_errno(err, "cannot read it");
        decoder->raw_size += (size_t)GREATER(size, 0);
        *is_last = size == 0;
    }
    return true;
}

static bool open_copy(FILE **file, struct error *err)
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

bool table_text_open(int fd, const char *encoding, int64_t limit_bytes, struct table_text *text,
                     struct error *err)
{
    struct decoder *decoder = memory_new(1, sizeof *decoder);
    bool is_last = false;

    *text = (struct table_text){0};
    decoder->text = text;
    decoder->encoding = encoding;
    decoder->line = 1;
    bool ok = fill(decoder, fd, &is_last, err) && choose_encoding(decoder, err) &&
              open_copy(&text->file, err);
    while (ok && (decoder->raw_size || !is_last))
        ok = fill(decoder, fd, &is_last, err) && convert_chunk(decoder, is_last, err) &&
             (text->size_bytes <= limit_bytes ||
              error_set(err, ERR_TOO_LARGE, "it is larger than the limit of %s",
                        word_bytes(limit_bytes).text));
    ok = ok && (fseeko(text->file, 0, SEEK_SET) == 0 ||
                error_errno(err, "cannot write a temporary copy (see TMPDIR)"));
    if (decoder->from_encoding)
        iconv_close(decoder->from_encoding);
    if (decoder->from_windows)
        iconv_close(decoder->from_windows);
    free(decoder);
    return ok;
}

void table_text_close(struct table_text *text)
{
    if (text->file)
        fclose(text->file);
    text->file = NULL;
}
