#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void fuzz_fail(const char *file, int line, const char *property, const char *detail)
{
    char printable[ERROR_BYTES];

    text_copy_printable(printable, sizeof printable, detail);
    fprintf(stderr, "%s:%d: this does not hold: %s\n%s\n", file, line, property, printable);
    abort();
}

bool fuzz_outcome(bool ok, const struct error *err)
{
    REQUIRE(ok || (err->code != ERR_NONE && err->message[0]));
    return ok;
}

void input_bytes(struct input *input, void *bytes, size_t size)
{
    const size_t given = LESSER(size, input->size);

    memset(bytes, 0, size);
    if (given == 0)
        return;
    memcpy(bytes, input->bytes, given);
    input->bytes += given;
    input->size -= given;
}

unsigned char input_byte(struct input *input)
{
    unsigned char byte;

    input_bytes(input, &byte, 1);
    return byte;
}

struct input input_line(struct input *input)
{
    struct input line = {input->bytes, 0};

    while (input->size && input_byte(input) != '\n')
        line.size++;
    return line;
}

char *input_string(struct input input)
{
    return memory_copy(input.bytes,
                       input.size ? strnlen((const char *)input.bytes, input.size) : 0);
}

json_t *input_json(struct input input)
{
    struct error err = {0};
    json_t *json;

    return fuzz_outcome(json_parse((const char *)input.bytes, input.size, &json, &err), &err)
               ? json
               : NULL;
}

struct text input_text(struct input input)
{
    return (struct text){memory_copy(input.bytes, input.size), input.size, input.size + 1};
}

bool input_choose(struct input input, const struct choice *choices, size_t count)
{
    const unsigned char letter = input_byte(&input);

    for (size_t i = 0; i < count; i++)
        if (choices[i].letter == letter)
            return choices[i].run(input);
    return false;
}

json_t *fuzz_json(const char *quoted)
{
    char *text = string_copy(quoted);

    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *json = json_loads(text, JSON_DECODE_ANY, NULL);
    free(text);
    REQUIRE(json);
    return json;
}

static struct path folder;

static void remove_folder(void)
{
    folder_remove(folder.text);
}

const char *fuzz_folder(void)
{
    struct error err;

    if (!folder.text[0]) {
        REQUIRE_OK(folder_make_temporary(&folder, &err), err);
        atexit(remove_folder);
    }
    return folder.text;
}

struct path fuzz_file(const char *name, const void *bytes, size_t size)
{
    const struct path path = path_join(fuzz_folder(), name);
    /* Some file systems flush a file that was emptied as it was opened. */
    const int fd = open(path.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    REQUIRE(fd >= 0 && file_write_all(fd, bytes, size) && ftruncate(fd, (off_t)size) == 0);
    close(fd);
    return path;
}

/* Jansson is the judge of UTF-8, so that text.c does not mark its own work. */
bool fuzz_is_printable(const char *text)
{
    json_t *string = json_string(text);
    bool is_printable = string != NULL;

    for (const unsigned char *at = (const unsigned char *)text; is_printable && *at; at++)
        is_printable = at[0] >= ' ' && at[0] != 0x7f && !(at[0] == 0xc2 && at[1] < 0xa0);
    json_decref(string);
    return is_printable;
}

bool fuzz_same_value(struct value a, struct value b)
{
    if (!a.is_real || !b.is_real)
        return a.is_real == b.is_real && a.integer == b.integer;
    return isnan(a.real) ? isnan(b.real) : a.real == b.real && !signbit(a.real) == !signbit(b.real);
}
