/* Kernels' real parameters, as kernels/include/lull_signature.h leaves them in compiled code. */
#pragma once

#include "common/app.h"

#define SIGNATURE_TYPE_CHARACTERS 8

struct declared {
    bool is_pointer, is_const;
    char kind;
    size_t size_bytes; /* for a pointer, of what it points to */
};

/* Finds each kernel's signature and each layout in an object file, checks the plan against them,
 * and completes kernels[NAME] and symbols[NAME] as the manifest has them. */
bool signatures_read(const struct app *app, const char *object_path, json_t *kernels,
                     json_t *symbols, struct error *err);

struct declared signature_type(const char *text);
size_t signature_bytes(struct declared type);
/* As a manifest has it, or NULL unless it is a number or a pointer. */
const char *signature_type_name(struct declared type);
bool signature_check_pointer(const struct buffer *buffer, struct declared type, struct error *err);
/* The same for a copy between the buffer and a variable of what `type` points to. */
bool signature_check_variable(const struct buffer *buffer, struct declared type, struct error *err);
