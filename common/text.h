/* Growing strings, short strings returned by value, and making strangers' text safe to show. */
#pragma once

#include "common/error.h"

/* Bytes with a NUL after them. Start from {0}; the holder calls text_free. */
struct text {
    char *bytes;
    size_t size, capacity;
};

void text_add(struct text *text, const void *bytes, size_t size);
void text_add_string(struct text *text, const char *string);
void text_add_integer(struct text *text, int64_t integer);
void text_printf(struct text *text, const char *format, ...) PRINTF_LIKE(2);
/* Adds an item to a list that is separated by commas. */
void text_add_item(struct text *text, const char *item);
/* Never NULL. */
const char *text_string(const struct text *text);
void text_clear(struct text *text);
void text_free(struct text *text);

/* The length of the UTF-8 character at `at`, or 0 if it is broken. */
size_t text_read_character(const char *at, uint32_t *code);
/* Whether it steers a terminal, breaks a line, or reorders the text around it. */
bool text_is_control(uint32_t code);
/* Replaces, in place, control characters by spaces and broken UTF-8 by question marks. */
void text_make_printable(char *string);
/* Copies what fits, and makes it printable. */
void text_copy_printable(char *to, size_t size, const char *from);

bool text_equal(const char *a, const char *b);
bool text_starts_with(const char *string, const char *prefix);
/* A C identifier that fits NAME_BYTES: parameters, buffers, fields. */
bool text_is_identifier(const char *string);
/* Letters, digits, '.', '_' and '-', beginning with a letter or digit, fitting NAME_BYTES. Such a
 * name is safe as a file name, in a URL and in a header: apps, batches, a bundle's files. */
bool text_is_name(const char *string);
#define NAME_BYTES 64
#define NAME_RULE "up to 63 letters, digits, '.', '_' and '-', beginning with a letter or digit"

/* A short string by value, for use inside one expression: printf("%s", word_bytes(n).text). */
struct word {
    char text[96];
};

struct word word_printf(const char *format, ...) PRINTF_LIKE(1);
struct word word_bytes(int64_t size_bytes);
struct word word_duration(int64_t duration_ms);
/* As "1 unit" or "2 units". */
struct word word_count(int64_t count, const char *noun);

/* As "line 2, column 7", counting characters. */
struct word text_place(const char *start, const char *at);

/* The place of `name` in a list that ends with NULL, or -1. */
int names_find(const char *const *names, const char *name);
/* Appends ": " and the list to a message. */
bool names_append(const char *const *names, struct error *err);
