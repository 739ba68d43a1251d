#include "common/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static void reserve(struct text *text, size_t more)
{
    if (text->bytes && text->size + more < text->capacity)
        return;
    text->capacity = GREATER(2 * text->capacity, text->size + more + 64);
    text->bytes = memory_resize(text->bytes, text->capacity, 1);
}

void text_add(struct text *text, const void *bytes, size_t size)
{
    reserve(text, size);
    if (size)
        memcpy(text->bytes + text->size, bytes, size);
    text->size += size;
    text->bytes[text->size] = '\0';
}

void text_add_string(struct text *text, const char *string)
{
    text_add(text, string, strlen(string));
}

void text_add_integer(struct text *text, int64_t integer)
{
    char digits[20], *first = digits + sizeof digits;
    uint64_t rest = integer < 0 ? -(uint64_t)integer : (uint64_t)integer;

    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (integer < 0)
        *--first = '-';
    text_add(text, first, (size_t)(digits + sizeof digits - first));
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    reserve(text, size);
    va_start(arguments, format);
    vsnprintf(text->bytes + text->size, size + 1, format, arguments);
    va_end(arguments);
    text->size += size;
}

void text_add_item(struct text *text, const char *item)
{
    text_printf(text, "%s%s", text->size ? ", " : "", item);
}

const char *text_string(const struct text *text)
{
    return text->bytes ? text->bytes : "";
}

void text_clear(struct text *text)
{
    text->size = 0;
    if (text->bytes)
        text->bytes[0] = '\0';
}

void text_free(struct text *text)
{
    free(text->bytes);
    *text = (struct text){0};
}

size_t text_read_character(const char *at, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)at;

    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;
    const size_t size = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    *code &= 0xffU >> (size + 1);
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3f);
    }
    return *code < least[size] || *code > 0x10ffff || *code >> 11 == 0x1b ? 0 : size;
}

bool text_is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e ||
           code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

void text_make_printable(char *string)
{
    while (*string) {
        uint32_t code;
        const size_t size = text_read_character(string, &code);

        if (size == 0)
            *string = '?';
        else if (text_is_control(code))
            memset(string, ' ', size);
        string += GREATER(size, 1);
    }
}

void text_copy_printable(char *to, size_t size, const char *from)
{
    snprintf(to, size, "%s", from);
    text_make_printable(to);
}

struct word text_place(const char *start, const char *at)
{
    int line = 1, column = 1;

    for (; start < at; start++) {
        const bool ends_line = *start == '\n' || (*start == '\r' && start[1] != '\n');

        line += ends_line;
        column = ends_line ? 1 : column + (((unsigned char)*start & 0xc0) != 0x80);
    }
    return word_printf("line %d, column %d", line, column);
}

bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

bool text_starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

static bool is_made_of(const char *string, const char *characters, const char *never_first)
{
    const size_t size = strspn(string, characters);

    return size > 0 && size < NAME_BYTES && !string[size] && !strchr(never_first, string[0]);
}

bool text_is_identifier(const char *string)
{
    return is_made_of(string, LETTERS_AND_DIGITS "_", "0123456789");
}

bool text_is_name(const char *string)
{
    return is_made_of(string, LETTERS_AND_DIGITS "._-", "._-");
}

struct word word_printf(const char *format, ...)
{
    struct word word;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(word.text, sizeof word.text, format, arguments);
    va_end(arguments);
    return word;
}

struct word word_bytes(int64_t size_bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double amount = (double)size_bytes / 1024;
    size_t unit = 0;

    if (size_bytes < KIB)
        return word_count(size_bytes, "byte");
    for (; amount >= 1024; unit++)
        amount /= 1024;
    return word_printf("%.4g %s", amount, units[unit]);
}

struct word word_duration(int64_t duration_ms)
{
    const int64_t seconds = duration_ms / 1000;

    if (seconds < 10)
        return word_printf("%.1f s", (double)duration_ms / 1000);
    if (seconds < 120)
        return word_printf("%" PRId64 " s", seconds);
    if (seconds < 7200)
        return word_printf("%" PRId64 " min", seconds / 60);
    if (seconds < 172800)
        return word_printf("%" PRId64 " h", seconds / 3600);
    return word_count(seconds / 86400, "day");
}

struct word word_count(int64_t count, const char *noun)
{
    return word_printf("%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

int names_find(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++)
        if (text_equal(names[i], name))
            return i;
    return -1;
}

bool names_append(const char *const *names, struct error *err)
{
    for (int i = 0; names[i]; i++)
        error_append(err, "%s%s", i ? ", " : ": ", names[i]);
    return false;
}
