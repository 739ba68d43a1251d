#include "common/decoder.h"

#include <errno.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define UNKNOWN_CHARACTER "\xef\xbf\xbd"
#define CHARACTER_MAX_BYTES 4

static const char *marked_encoding(const struct text *raw)
{
    static const struct {
        const char *bytes;
        size_t size;
        const char *encoding;
    } marks[] = {{"\xff\xfe\0\0", 4, "UTF-32LE"},
                 {"\0\0\xfe\xff", 4, "UTF-32BE"},
                 {"\xff\xfe", 2, "UTF-16LE"},
                 {"\xfe\xff", 2, "UTF-16BE"}};

    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (raw->size >= marks[i].size && memcmp(raw->bytes, marks[i].bytes, marks[i].size) == 0)
            return marks[i].encoding;
    return NULL;
}

/* Without its mark, UTF-16 shows in the zero half of each ASCII character. */
static const char *unmarked_encoding(const struct text *raw)
{
    const char *at = raw->bytes;

    if (raw->size < 4 || !at[0] == !at[1] || !at[0] != !at[2] || !at[1] != !at[3])
        return NULL;
    return at[0] ? "UTF-16LE" : "UTF-16BE";
}

static bool open_converter(struct decoder *decoder, const char *encoding, struct error *err)
{
    iconv_t opened = iconv_open("UTF-8", encoding);

    if ((intptr_t)opened == -1)
        return error_set(err, ERR_INVALID,
                         "this system has no encoding called \"%.60s\" (\"iconv -l\" lists them); "
                         "save it as UTF-8",
                         encoding);
    decoder->converter = opened;
    return true;
}

static bool begin(struct decoder *decoder, struct error *err)
{
    decoder->has_begun = true;
    if (marked_encoding(&decoder->waiting))
        decoder->encoding = marked_encoding(&decoder->waiting);
    else if (!decoder->encoding)
        decoder->encoding = unmarked_encoding(&decoder->waiting);
    return !decoder->encoding || open_converter(decoder, decoder->encoding, err);
}

static bool give(struct decoder *decoder, const char *from, const char *end, bool is_stray,
                 struct error *err)
{
    while (!decoder->has_given && end - from >= 3 && memcmp(from, BYTE_ORDER_MARK, 3) == 0)
        from += 3;
    decoder->has_given |= from < end;
    return decoder->take(decoder->context, from, (size_t)(end - from), is_stray, err);
}

/* This and the next leave the start of a character that the piece cuts short. */
static bool convert(struct decoder *decoder, char **from, size_t *left, bool is_last,
                    struct error *err)
{
    int cause;

    do {
        char plain[4096], *to = plain;
        size_t room = sizeof plain;

        cause = iconv(decoder->converter, from, left, &to, &room) == (size_t)-1 ? errno : 0;
        if (!give(decoder, plain, to, false, err))
            return false;
    } while (cause == E2BIG);
    decoder->is_broken = cause && (cause != EINVAL || is_last);
    return !decoder->is_broken ||
           error_set(err, ERR_INVALID, "it is not valid %.60s", decoder->encoding);
}

static bool convert_stray(struct decoder *decoder, char *byte, struct error *err)
{
    char plain[CHARACTER_MAX_BYTES], *to = plain;
    size_t left = 1, room = sizeof plain;

    if (!decoder->converter && !open_converter(decoder, "WINDOWS-1252", err))
        return false;
    if (iconv(decoder->converter, &byte, &left, &to, &room) == (size_t)-1)
        to = stpcpy(plain, UNKNOWN_CHARACTER);
    return give(decoder, plain, to, true, err);
}

/* Only what is not UTF-8 is converted, since a file may have been edited on two systems. */
static bool pass_utf8(struct decoder *decoder, char **from, size_t *left, bool is_last,
                      struct error *err)
{
    const char *end = *from + *left;

    for (;; ++*from) {
        const char *start = *from;
        uint32_t unused;
        size_t size;

        while (*from < end &&
               (size = (unsigned char)**from < 0x80 ? 1 : text_read_character(*from, &unused)))
            *from += size;
        *left = (size_t)(end - *from);
        if (!give(decoder, start, *from, false, err))
            return false;
        if (*left < (is_last ? 1 : CHARACTER_MAX_BYTES))
            return true;
        if (!convert_stray(decoder, *from, err))
            return false;
    }
}

bool decoder_add(struct decoder *decoder, const char *bytes, size_t size, bool is_last,
                 struct error *err)
{
    struct text *waiting = &decoder->waiting;

    text_add(waiting, bytes, size);
    char *from = waiting->bytes;
    size_t left = waiting->size;
    if ((!decoder->has_begun && !begin(decoder, err)) ||
        !(decoder->encoding ? convert : pass_utf8)(decoder, &from, &left, is_last, err))
        return false;
    memmove(waiting->bytes, from, left + 1);
    waiting->size = left;
    return true;
}

void decoder_close(struct decoder *decoder)
{
    if (decoder->converter)
        iconv_close(decoder->converter);
    text_free(&decoder->waiting);
}

static bool keep(void *text, const char *plain, size_t size, bool is_stray, struct error *err)
{
    (void)is_stray, (void)err;
    text_add(text, plain, size);
    return true;
}

bool decoder_rewrite(struct text *text, struct error *err)
{
    struct text raw = *text;
    struct decoder decoder = {.take = keep, .context = text};

    *text = (struct text){0};
    text_add(text, "", 0);
    const bool ok = decoder_add(&decoder, raw.bytes, raw.size, true, err);
    const char *end = text->bytes + strlen(text->bytes);

    decoder_close(&decoder);
    text_free(&raw);
    if (end != text->bytes + text->size)
        return error_set(err, ERR_INVALID, "it holds NUL bytes, from %s; save it as UTF-8 text",
                         text_place(text->bytes, end).text);
    if (decoder.is_broken)
        return error_set(err, ERR_INVALID, "%s is not text in %s; save it as UTF-8",
                         text_place(text->bytes, end).text, decoder.encoding);
    return ok;
}
