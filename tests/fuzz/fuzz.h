/* What a fuzz target is, and what the targets share. Each fuzz_NAME.c defines fuzz_one, and is
 * linked with libfuzzer.c for `make fuzz`, and with replay.c for `make test`. Its inputs are in
 * inputs/NAME, and its dictionary is words/NAME.dict. */
#pragma once

#include "common/file.h"
#include "common/json.h"

/* What is left of an input. */
struct input {
    const unsigned char *bytes;
    size_t size;
};

/* Aborts if a property does not hold. Returns whether the parser accepted the input. */
bool fuzz_one(struct input input);

#define REQUIRE(property) ((property) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #property, ""))
/* For a call that takes `err`, and must succeed. */
#define REQUIRE_OK(call, err)                                                                      \
    ((call) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #call, (err).message))
_Noreturn void fuzz_fail(const char *file, int line, const char *property, const char *detail);
/* Passes on the outcome of a call that was given a zeroed error. A refusal must give a reason. */
bool fuzz_outcome(bool ok, const struct error *err);

/* Each of these takes from the front. Past the end, bytes are 0. */
unsigned char input_byte(struct input *input);
void input_bytes(struct input *input, void *bytes, size_t size);
/* Up to the next newline, which is dropped. */
struct input input_line(struct input *input);
/* The caller frees it. It has no room to spare, so that a sanitizer sees any overrun. */
char *input_string(struct input input);
/* The object that the input is, or NULL. The caller releases it. */
json_t *input_json(struct input input);
/* A copy, which the caller frees. */
struct text input_text(struct input input);

/* A target for several parsers lets an input's first byte choose among them. */
struct choice {
    unsigned char letter;
    bool (*run)(struct input input);
};

bool input_choose(struct input input, const struct choice *choices, size_t count);

/* Parses JSON that is written with ' for ". */
json_t *fuzz_json(const char *quoted);
/* A folder of this process's own, which goes when it exits. */
const char *fuzz_folder(void);
/* Writes a file there, without waiting for the disk. */
struct path fuzz_file(const char *name, const void *bytes, size_t size);
/* Whether text is UTF-8 that would not disturb a terminal. */
bool fuzz_is_printable(const char *text);
/* Whether both are integers or both reals, with the same value and sign. NaNs are all the same. */
bool fuzz_same_value(struct value a, struct value b);
