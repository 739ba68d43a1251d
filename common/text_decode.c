/* From the bytes that an editor or a spreadsheet saved, to UTF-8. */
#include <errno.h>
#include <iconv.h>
#include <string.h>

#include "common/text.h"

#define UTF8_MARK "\xef\xbb\xbf"

struct decoder {
    const char *encoding; /* iconv's name for it */
    iconv_t state;
    bool is_open;
    struct text plain;
};

static bool convert(struct decoder *decoder, char *bytes, size_t size, struct error *err)
{
    if (!decoder->is_open)
        decoder->state = iconv_open("UTF-8", decoder->encoding);
    decoder->is_open = (intptr_t)decoder->state != -1;
    if (!decoder->is_open)
        return error_set(err, ERR_INVALID, "this system cannot read %s; save it as UTF-8 text",
                         decoder->encoding);
    while (size) {
        char piece[4096], *end = piece;
        size_t room = sizeof piece;
        const bool is_broken =
            iconv(decoder->state, &bytes, &size, &end, &room) == (size_t)-1 && errno != E2BIG;
        const struct text *plain = &decoder->plain;

        text_add(&decoder->plain, piece, (size_t)(end - piece));
        if (is_broken)
            return error_set(err, ERR_INVALID, "%s is not text in UTF-8 or %s; save it as UTF-8",
                             text_place(plain->bytes, plain->bytes + plain->size).text,
                             decoder->encoding);
    }
    return true;
}

/* By the byte-order mark, or with none by the zeros of its first two letters. NULL if it is not. */
static const char *find_utf16(const struct text *text)
{
    const char *start = text_string(text);

    if (text_starts_with(start, "\xff\xfe") || text_starts_with(start, "\xfe\xff"))
        return "UTF-16";
    if (text->size < 4 || !start[0] == !start[1] || !start[0] != !start[2] ||
        !start[1] != !start[3])
        return NULL;
    return start[0] ? "UTF-16LE" : "UTF-16BE";
}

/* Only what is not UTF-8 is converted, since a file may have been edited on two systems. */
static bool convert_strays(struct decoder *decoder, const struct text *text, struct error *err)
{
    size_t from = text_starts_with(text_string(text), UTF8_MARK) ? strlen(UTF8_MARK) : 0;

    for (size_t at = from; at < text->size; from = ++at) {
        uint32_t unused;
        size_t size;

        while (at < text->size && (size = text_read_character(text->bytes + at, &unused)))
            at += size;
        text_add(&decoder->plain, text->bytes + from, at - from);
        if (at < text->size && !convert(decoder, text->bytes + at, 1, err))
            return false;
    }
    return true;
}

bool text_decode(struct text *text, struct error *err)
{
    const char *utf16 = find_utf16(text);
    struct decoder decoder = {.encoding = utf16 ? utf16 : "WINDOWS-1252"};

    text_add(&decoder.plain, "", 0);
    const bool ok = utf16 ? convert(&decoder, text->bytes, text->size, err)
                          : convert_strays(&decoder, text, err);
    if (decoder.is_open)
        iconv_close(decoder.state);
    text_free(text);
    *text = decoder.plain;
    const char *end = text->bytes + strlen(text->bytes);
    if (end != text->bytes + text->size)
        return error_set(err, ERR_INVALID, "it holds NUL bytes, from %s; save it as UTF-8 text",
                         text_place(text->bytes, end).text);
    return ok;
}
