#include "workunits/signatures.h"

#include <stdlib.h>
#include <string.h>

#include "common/file.h"
#include "common/manifest.h"
#include "workunits/field_checks.h"

#define PARAM_CHARACTERS 8

struct declared {
    bool is_pointer, is_const;
    char kind;
    size_t size_bytes;
};

static struct declared declared_at(const char *signature, size_t index)
{
    const char *at = signature + index * PARAM_CHARACTERS;

    return (struct declared){at[0] != 'v', at[0] == 'c', at[1], strtoul(at + 2, NULL, 10)};
}

/* Its scalar type, or -1. */
static int scalar_of(struct declared type)
{
    if (type.kind == 'b')
        return SCALAR_BOOL;
    return names_find(scalar_names, word_printf("%c%zu", type.kind, 8 * type.size_bytes).text);
}

/* Bytes may be anything, and anything may be seen as bytes. */
static bool check_pointer(const struct buffer *buffer, struct declared type, struct error *err)
{
    const struct field *element = &buffer->element;
    const int scalar = scalar_of(type);

    if (element->members && type.kind == 's' && type.size_bytes != element->size_bytes)
        return error_set(err, ERR_INVALID,
                         "the fields of %s take %zu bytes, but the kernel's struct takes %zu; they "
                         "must have the same types in the same order",
                         buffer->name, element->size_bytes, type.size_bytes);
    if (!element->members && type.kind == 's' && type.size_bytes % element->size_bytes)
        return error_set(err, ERR_INVALID,
                         "%s holds %s, but the kernel takes a pointer to a struct of %zu bytes",
                         buffer->name, scalar_names[element->type], type.size_bytes);
    if (scalar < 0 || type.size_bytes == 1 || (!element->members && element->type == SCALAR_U8))
        return true;
    while (element->members)
        element = &element->members[0];
    return (type.size_bytes == element->size_bytes &&
            scalar_is_real(scalar) == scalar_is_real(element->type) &&
            !(scalar_is_signed_integer(scalar) && !type.is_const &&
              field_must_be_unsigned(buffer, element))) ||
           error_set(err, ERR_INVALID, "%s %s %s, but the kernel takes a pointer to %s",
                     buffer->name, buffer->element.members ? "begins with" : "holds",
                     scalar_names[element->type], scalar_names[scalar]);
}

static bool check_launches(const struct app *app, int kernel, const char *signature,
                           struct error *err)
{
    const size_t count = strlen(signature) / PARAM_CHARACTERS;

    for (const struct step *step = app->steps; step < app->steps + app->step_count; step++) {
        /* The manifest's reader refuses a wrong number of arguments. */
        if (step->kind != STEP_KERNEL || step->kernel != kernel || (size_t)step->arg_count != count)
            continue;
        for (size_t i = 0; i < count; i++)
            if (!step->args[i].scalar && declared_at(signature, i).is_pointer &&
                !check_pointer(&app->buffers[step->args[i].span.buffer], declared_at(signature, i),
                               err))
                return error_prefix(err, "%s: args[%zu] of %s", step->place, i,
                                    app->kernels[kernel]);
    }
    return true;
}

static bool list_params(const char *kernel, const char *signature, json_t *params,
                        struct error *err)
{
    for (size_t i = 0; i < strlen(signature) / PARAM_CHARACTERS; i++) {
        const struct declared type = declared_at(signature, i);

        if (!type.is_pointer && scalar_of(type) < 0)
            return error_set(
                err, ERR_INVALID,
                "parameter %zu of %s is neither a number nor a pointer; structs by value are "
                "not supported yet",
                i + 1, kernel);
        json_array_append_new(params,
                              json_string(type.is_const     ? CONST_POINTER_PARAM
                                          : type.is_pointer ? POINTER_PARAM
                                                            : scalar_names[scalar_of(type)]));
    }
    return true;
}

static bool read_signature(const struct app *app, int kernel, const struct text *object,
                           json_t *kernels, struct error *err)
{
    const struct word mark = word_printf("lull-signature %03d:", kernel);
    const char *found = memmem(object->bytes, object->size, mark.text, strlen(mark.text));
    const char *name = app->kernels[kernel];

    if (!found)
        return error_set(err, ERR_SYSTEM, "the compiler left out the signature of %s", name);
    const char *signature = found + strlen(mark.text);
    json_t *params = json_array(), *entry = json_object_get(kernels, name);
    const json_t *earlier = json_object_get(entry, "params");
    const bool ok =
        list_params(name, signature, params, err) && check_launches(app, kernel, signature, err) &&
        (!earlier || json_equal(earlier, params) ||
         error_set(err, ERR_INVALID, "%s has different parameters on the CPU and the GPU", name));
    if (ok)
        json_object_set(entry, "params", params);
    json_decref(params);
    return ok;
}

bool signatures_read(const struct app *app, const char *object_path, json_t *kernels,
                     struct error *err)
{
    struct text object = {0};
    bool ok = file_read(object_path, CODE_MAX_BYTES, &object, err);

    for (int i = 0; ok && i < app->kernel_count; i++)
        ok = read_signature(app, i, &object, kernels, err);
    text_free(&object);
    return ok;
}
