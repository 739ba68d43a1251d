/* From the bytes that an editor or a spreadsheet saved, to UTF-8 with no byte-order mark, a piece
 * at a time. Unless the encoding is named, UTF-16 and UTF-32 are known by their first bytes, and
 * all else is UTF-8 but for what can only be Windows-1252. */
#pragma once

#include <iconv.h>

#include "common/text.h"

/* Fill in the first part, and end with decoder_close. */
struct decoder {
    const char *encoding; /* iconv's name, or NULL */
    /* Gets whole characters. `is_stray` is for one that was taken for Windows-1252. */
    bool (*take)(void *context, const char *plain, size_t size, bool is_stray, struct error *err);
    void *context;

    bool is_broken; /* what follows the last that was taken is not in the encoding */
    bool has_begun, has_given;
    iconv_t converter; /* NULL until it is needed */
    struct text waiting;
};

/* The first piece has at least four bytes, unless it is the last. If the decoder is_broken, the
 * caller knows the place, and so words the error. */
bool decoder_add(struct decoder *decoder, const char *bytes, size_t size, bool is_last,
                 struct error *err);
void decoder_close(struct decoder *decoder);

/* Rewrites a whole file's bytes, and refuses NULs. */
bool decoder_rewrite(struct text *text, struct error *err);
