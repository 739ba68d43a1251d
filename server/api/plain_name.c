#include "server/api/plain_name.h"

#include <string.h>

#include "common/text.h"

/* Unicode's spaces, and the Hangul and Braille characters that are drawn as one. */
static bool is_blank(uint32_t code)
{
    return code == ' ' || code == 0xa0 || code == 0x115f || code == 0x1160 || code == 0x1680 ||
           (code >= 0x2000 && code <= 0x200a) || code == 0x202f || code == 0x205f ||
           code == 0x2800 || code == 0x3000 || code == 0x3164 || code == 0xffa0;
}

static bool is_invisible(uint32_t code)
{
    return code == 0xad || code == 0x34f || code == 0x200b || (code >= 0x2060 && code <= 0x206f) ||
           code == 0xfeff;
}

/* Joiners, selectors and tags: emoji and some scripts need them, and ASCII never does. */
static bool is_modifier(uint32_t code)
{
    return code == 0x200c || code == 0x200d || (code >= 0x180b && code <= 0x180f) ||
           (code >= 0xfe00 && code <= 0xfe0f) || (code >= 0xe0000 && code <= 0xe0fff);
}

void plain_name_make(char *name)
{
    uint32_t code, last = ' ';
    char *to = name;

    for (size_t size, at = 0; name[at] && (size = text_read_character(name + at, &code));
         at += size) {
        if (is_blank(code)) {
            if (last != ' ')
                *to++ = ' ';
            last = ' ';
        } else if (!is_invisible(code) && !(is_modifier(code) && last < 0x80)) {
            memmove(to, name + at, size);
            to += size;
            last = code;
        }
    }
    to -= to > name && last == ' ';
    *to = '\0';
}
