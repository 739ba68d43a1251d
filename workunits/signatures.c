#include "workunits/signatures.h"

#include <stdlib.h>
#include <string.h>

#include "common/file.h"
#include "common/manifest.h"
#include "workunits/field_checks.h"
#include "workunits/layouts.h"

struct declared signature_type(const char *text)
{
    return (struct declared){text[0] != 'v', text[0] == 'c', text[1], strtoul(text + 2, NULL, 10)};
}

static struct declared declared_at(const char *signature, size_t index)
{
    return signature_type(signature + index * SIGNATURE_TYPE_CHARACTERS);
}

size_t signature_bytes(struct declared type)
{
    return type.is_pointer ? sizeof(uint64_t) : type.size_bytes;
}

/* Its scalar type, or that of what it points to; or -1. */
static int scalar_of(struct declared type)
{
    if (type.kind == 'b')
        return SCALAR_BOOL;
    return names_find(scalar_names, word_printf("%c%zu", type.kind, 8 * type.size_bytes).text);
}

const char *signature_type_name(struct declared type)
{
    if (type.is_pointer)
        return type.is_const ? CONST_POINTER_PARAM : POINTER_PARAM;
    return scalar_of(type) < 0 ? NULL : scalar_names[scalar_of(type)];
}

/* Bytes may be anything, and anything may be seen as bytes. */
static bool check_elements(const struct buffer *buffer, struct declared type, const char *taker,
                           struct error *err)
{
    const struct field *element = &buffer->element;
    const int scalar = scalar_of(type);

    if (element->members && type.kind == 's' && type.size_bytes != element->size_bytes)
        return error_set(err, ERR_INVALID,
                         "the fields of %s take %zu bytes, but the kernel's struct takes %zu; they "
                         "must have the same types in the same order",
                         buffer->name, element->size_bytes, type.size_bytes);
    if (!element->members && type.kind == 's' && type.size_bytes % element->size_bytes)
        return error_set(err, ERR_INVALID, "%s holds %s, but %s a struct of %zu bytes",
                         buffer->name, scalar_names[element->type], taker, type.size_bytes);
    if (scalar < 0 || type.size_bytes == 1 || (!element->members && element->type == SCALAR_U8))
        return true;
    while (element->members)
        element = &element->members[0];
    return (type.size_bytes == element->size_bytes &&
            scalar_is_real(scalar) == scalar_is_real(element->type) &&
            !(scalar_is_signed_integer(scalar) && !type.is_const &&
              field_must_be_unsigned(buffer, element))) ||
           error_set(err, ERR_INVALID, "%s %s %s, but %s %s", buffer->name,
                     buffer->element.members ? "begins with" : "holds", scalar_names[element->type],
                     taker, scalar_names[scalar]);
}

bool signature_check_pointer(const struct buffer *buffer, struct declared type, struct error *err)
{
    return check_elements(buffer, type, "the kernel takes a pointer to", err);
}

bool signature_check_variable(const struct buffer *buffer, struct declared type, struct error *err)
{
    if (type.kind == 'o')
        return error_set(err, ERR_INVALID, "it holds pointers, so set it with \"value\"");
    return check_elements(buffer, type, "the variable holds", err);
}

static bool check_launches(const struct app *app, int kernel, const char *signature,
                           struct error *err)
{
    const size_t count = strlen(signature) / SIGNATURE_TYPE_CHARACTERS;

    for (const struct step *step = app->steps; step < app->steps + app->step_count; step++) {
        /* The manifest's reader refuses a wrong number of arguments. */
        if (step->kind != STEP_KERNEL || step->kernel != kernel || (size_t)step->arg_count != count)
            continue;
        for (size_t i = 0; i < count; i++)
            if (step->args[i].kind == ARGUMENT_BUFFER && declared_at(signature, i).is_pointer &&
                !signature_check_pointer(&app->buffers[step->args[i].span.buffer],
                                         declared_at(signature, i), err))
                return error_prefix(err, "%s: args[%zu] of %s", step->place, i,
                                    app->kernels[kernel]);
    }
    return true;
}

static bool list_params(const char *kernel, const char *signature, json_t *params,
                        struct error *err)
{
    for (size_t i = 0; i < strlen(signature) / SIGNATURE_TYPE_CHARACTERS; i++) {
        const struct declared type = declared_at(signature, i);
        const char *name = signature_type_name(type);

        if (!name && type.kind != 's')
            return error_set(err, ERR_INVALID,
                             "parameter %zu of %s is not a number, a pointer or a struct", i + 1,
                             kernel);
        json_array_append_new(params, name
                                          ? json_string(name)
                                          : json_pack("{sI}", "size", (json_int_t)type.size_bytes));
    }
    return true;
}

/* The types of the parameters of the kernel with that number, one after another; or NULL. */
static const char *find_signature(const struct text *object, int kernel)
{
    const struct word mark = word_printf("lull-signature %03d:", kernel);
    const char *found = memmem(object->bytes, object->size, mark.text, strlen(mark.text));

    return found ? found + strlen(mark.text) : NULL;
}

static bool read_signature(const struct app *app, int kernel, const struct text *object,
                           json_t *kernels, struct error *err)
{
    const char *signature = find_signature(object, kernel), *name = app->kernels[kernel];
    json_t *params = json_array();

    json_object_set_new(kernels, name, json_pack("{so}", "params", params));
    if (!signature)
        return error_set(err, ERR_SYSTEM, "the compiler left out the signature of %s", name);
    return list_params(name, signature, params, err) && check_launches(app, kernel, signature, err);
}

/* Adds what this compiler found to what the other did, with which it must agree. */
static bool merge(json_t *all, json_t *found, struct error *err)
{
    json_t *entry, *value;
    const char *name, *key;

    json_object_foreach(found, name, entry) {
        json_t *merged = json_object_get(all, name);

        json_object_foreach(entry, key, value) {
            if (json_has(merged, key) && !json_equal(json_object_get(merged, key), value))
                return error_set(err, ERR_INVALID, "%s has different types on the CPU and the GPU",
                                 name);
            json_object_set(merged, key, value);
        }
    }
    return true;
}

bool signatures_read(const struct app *app, const char *object_path, json_t *kernels,
                     json_t *symbols, struct error *err)
{
    json_t *found_kernels = json_object(), *found_symbols = json_object();
    struct text object = {0};
    bool ok = file_read(object_path, CODE_MAX_BYTES, &object, err);

    for (int i = 0; ok && i < app->kernel_count; i++)
        ok = read_signature(app, i, &object, found_kernels, err);
    for (int i = 0; i < app->symbol_count; i++)
        json_object_set_new(found_symbols, app->symbols[i], json_object());
    ok = ok && layouts_read(app, &object, found_kernels, found_symbols, err) &&
         merge(kernels, found_kernels, err) && merge(symbols, found_symbols, err);
    json_decref(found_kernels);
    json_decref(found_symbols);
    text_free(&object);
    return ok;
}
