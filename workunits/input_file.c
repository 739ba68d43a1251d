#include "workunits/input_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "workunits/table_records.h"

#define CHUNK_BYTES ((size_t)MIB)
#define SAMPLE_BYTES ((size_t)(64 * KIB))
#define NUMBER_CHARACTERS "0123456789+-.eE,; \t\r\n"
#define RAW_ADVICE "a file whose name ends in .bin is taken as raw bytes"

enum form {
    FORM_RAW,
    FORM_NPY,
    FORM_TABLE,
    FORM_ARCHIVE,
};

struct source {
    const char *path;
    int fd;
    int64_t size_bytes;
    char *start; /* its first bytes, and a NUL */
};

struct writer {
    const char *path;
    int fd;
    struct text waiting;
    int64_t size_bytes;
};

static bool ends_in(const char *path, const char *endings)
{
    const char *ending = strrchr(path, '.');

    return ending && !strchr(ending, ' ') && strcasestr(endings, path_printf(" %s ", ending).text);
}

static bool is_control(unsigned character)
{
    return character < ' ' && (!character || !strchr("\t\r\n\f", (int)character));
}

/* Raw numbers nearly always have a control character among their first bytes. */
static bool looks_like_text(const char *start, size_t size)
{
    const unsigned char *bytes = (const unsigned char *)start;
    const bool is_wide = text_starts_with(start, "\xff\xfe") || text_starts_with(start, "\xfe\xff");
    const size_t width = is_wide ? 2 : 1, low = is_wide && bytes[0] == 0xfe;
    size_t foreign_count = 0;
    bool has_lines = false;

    for (size_t at = 0; at + width <= size; at += width) {
        const unsigned character = bytes[at + low] | (is_wide ? bytes[at + 1 - low] << 8 : 0);

        if (is_control(character))
            return false;
        has_lines |= character == '\n' || character == '\r';
        foreign_count += character > '~';
    }
    /* A few raw bytes may have none by chance, but then about half of them are not ASCII. */
    return (has_lines && (size >= 256 || foreign_count <= 3 + size / 16)) ||
           (size > 0 && strspn(start, NUMBER_CHARACTERS) >= size);
}

static bool is_mostly_numbers(const char *start, size_t size)
{
    size_t count = 0;

    for (size_t i = 0; i < size; i++)
        count += strchr(NUMBER_CHARACTERS, start[i]) != NULL;
    return size >= 8 && 2 * count > size;
}

static enum form form_of(const struct source *source, const struct field *element)
{
    const size_t size = LESSER((size_t)source->size_bytes, SAMPLE_BYTES);

    if (ends_in(source->path, " .bin .raw "))
        return FORM_RAW;
    if (text_starts_with(source->start, NPY_MAGIC) || ends_in(source->path, " .npy "))
        return FORM_NPY;
    /* Any file, and text too, may be meant as bytes. */
    if (element->alignment == 1)
        return element->members && ends_in(source->path, " .csv .tsv ") ? FORM_TABLE : FORM_RAW;
    if (ends_in(source->path, " .npz .gz .zip .xz .bz2 .zst .xlsx .xls .ods "))
        return FORM_ARCHIVE;
    if (element->members && ends_in(source->path, " .csv .tsv .txt "))
        return FORM_TABLE;
    return looks_like_text(source->start, size) &&
                   (element->members || is_mostly_numbers(source->start, size))
               ? FORM_TABLE
               : FORM_RAW;
}

static bool flush(struct writer *writer, struct error *err)
{
    const bool ok = file_write_all(writer->fd, writer->waiting.bytes, writer->waiting.size) ||
                    error_errno(err, "cannot write %s", writer->path);

    text_clear(&writer->waiting);
    return ok;
}

static bool check_size(int64_t size_bytes, struct error *err)
{
    return size_bytes <= FILE_MAX_BYTES ||
           error_set(err, ERR_TOO_LARGE, "it is larger than the limit of %s",
                     word_bytes(FILE_MAX_BYTES).text);
}

static bool write_bytes(void *context, const void *bytes, size_t size, struct error *err)
{
    struct writer *writer = context;

    writer->size_bytes += (int64_t)size;
    text_add(&writer->waiting, bytes, size);
    return check_size(writer->size_bytes, err) &&
           (writer->waiting.size < CHUNK_BYTES || flush(writer, err));
}

static bool copy_elements(const struct source *source, const struct npy_layout *layout,
                          size_t element_bytes, struct writer *writer, struct error *err)
{
    const size_t most = CHUNK_BYTES / GREATER(layout->element_bytes, element_bytes) + 1;
    char *from = memory_new(most, layout->element_bytes), *to = memory_new(most, element_bytes);
    const bool is_same =
        layout->element_bytes == element_bytes && layout->moves[0].size_bytes == element_bytes;
    bool ok = true;

    for (size_t done = 0; ok && done < (size_t)layout->element_count; done += most) {
        const size_t count = LESSER((size_t)layout->element_count - done, most);

        ok = file_read_at(source->fd, is_same ? to : from, count * layout->element_bytes,
                          layout->header_bytes + (int64_t)(done * layout->element_bytes)) ||
             error_errno(err, "cannot read it");
        for (size_t i = 0; !is_same && i < count; i++)
            for (const struct npy_move *move = layout->moves;
                 move < layout->moves + layout->move_count; move++)
                memcpy(to + i * element_bytes + move->to,
                       from + i * layout->element_bytes + move->from, move->size_bytes);
        ok = ok && write_bytes(writer, to, count * element_bytes, err);
    }
    free(from);
    free(to);
    return ok;
}

static bool convert_npy(const struct source *source, const struct field *element,
                        struct writer *writer, struct input_file *file, struct error *err)
{
    struct npy_layout layout;

    if (!text_starts_with(source->start, NPY_MAGIC))
        return error_set(err, ERR_INVALID, "it does not begin as a .npy file does; " RAW_ADVICE);
    const bool ok = npy_read_header(source->start, source->size_bytes, element, &layout, err) &&
                    copy_elements(source, &layout, element->size_bytes, writer, err);
    file->shape = layout.shape;
    free(layout.moves);
    return ok;
}

static bool convert_table(const struct source *source, const struct field *element,
                          struct writer *writer, struct input_file *file, struct error *err)
{
    if (!element->members)
        return error_set(err, ERR_INVALID,
                         "it is text, but only an input with \"fields\" takes a table: %s takes "
                         "raw %s or .npy; " RAW_ADVICE,
                         element->name, scalar_names[element->type]);
    const bool ok =
        (source->size_bytes <= RECORDS_MAX_BYTES ||
         error_set(err, ERR_TOO_LARGE, "it is larger than the limit of %s for a table",
                   word_bytes(RECORDS_MAX_BYTES).text)) &&
        table_records_read(source->fd, element, write_bytes, writer, &file->guessed_header, err);
    if (!ok && err->code == ERR_INVALID && !ends_in(source->path, " .csv .tsv .txt "))
        error_append(err, " (it was read as a table: " RAW_ADVICE ")");
    return ok;
}

static bool convert(const struct source *source, enum form form, const struct field *element,
                    const char *path, struct input_file *file, struct error *err)
{
    if (form == FORM_ARCHIVE && ends_in(source->path, " .xlsx .xls .ods ") && element->members)
        return error_set(err, ERR_INVALID, "it is a workbook: save the sheet as CSV");
    if (form == FORM_ARCHIVE)
        return error_set(err, ERR_INVALID,
                         "an input takes raw bytes, .npy or a text table: unpack it, or save it as "
                         "one of those");
    struct writer writer = {path, .fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)};
    const bool ok =
        (writer.fd >= 0 || error_errno(err, "cannot write %s", path)) &&
        (form == FORM_NPY ? convert_npy : convert_table)(source, element, &writer, file, err) &&
        flush(&writer, err) && hash_file(writer.fd, &file->ref, err);
    file_close(&writer.fd);
    text_free(&writer.waiting);
    return ok;
}

bool input_file_read(const char *path, const struct buffer *buffer, const char *converted_path,
                     struct input_file *file, struct error *err)
{
    struct source source = {.path = path};

    *file = (struct input_file){0};
    if (!file_open(path, &source.fd, &source.size_bytes, err))
        return false;
    const size_t size = (size_t)LESSER(source.size_bytes, NPY_MAX_HEADER_BYTES);
    source.start = memory_new(size + 1, 1);
    bool ok =
        check_size(source.size_bytes, err) &&
        (file_read_at(source.fd, source.start, size, 0) || error_errno(err, "cannot read it"));
    const enum form form = buffer ? form_of(&source, &buffer->element) : FORM_RAW;
    file->is_converted = form != FORM_RAW;
    ok = ok &&
         (form == FORM_RAW ? hash_file(source.fd, &file->ref, err)
                           : convert(&source, form, &buffer->element, converted_path, file, err));
    file_close(&source.fd);
    free(source.start);
    return ok || error_prefix(err, "%s", path);
}
