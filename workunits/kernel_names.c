#include "workunits/kernel_names.h"

#include <string.h>

#include "common/file.h"
#include "common/spelling.h"
#include "workunits/source_scan.h"

/* Without its namespaces and its template's arguments. */
static struct word bare_name(const char *name)
{
    const struct word qualified = word_printf("%.*s", (int)strcspn(name, "< "), name);
    const char *colon = strrchr(qualified.text, ':');

    return word_printf("%s", colon ? colon + 1 : qualified.text);
}

/* Adds each token as a key of `words`, and each kernel's name as one of `kernels`. */
static bool read_source(const char *path, json_t *words, json_t *kernels)
{
    struct tokens tokens = {0};
    struct error unused;
    const bool ok = tokens_read(path, &tokens, &unused) && !tokens.missing.text[0];
    json_t *found = ok ? source_scan(&tokens) : NULL, *kernel;
    size_t i;

    for (int k = 0; k < tokens.count; k++)
        json_object_set_new(words, tokens.list[k], json_null());
    json_array_foreach(json_object_get(found, "kernels"), i, kernel)
        json_object_set_new(kernels, bare_name(json_string_at(kernel, "name")).text, json_null());
    json_decref(found);
    arena_free(&tokens.arena);
    return ok;
}

static void blame_step(const json_t *steps, const char *name, struct error *err)
{
    json_t *step;
    size_t i;

    json_array_foreach(steps, i, step) {
        if (text_equal(json_string_at(step, "kernel"), name))
            json_blame(step, "kernel", err);
        blame_step(json_object_get(step, "do"), name, err);
    }
}

static bool refuse(const json_t *declaration, const char *name, json_t *kernels, struct error *err)
{
    const struct word bare = bare_name(name);
    struct guess guess = {.typed = bare.text};
    const char *known, *separator = "; they have";
    json_t *unused;

    error_record(err, ERR_INVALID, "the sources have no kernel called \"%s\"", bare.text);
    json_object_foreach(kernels, known, unused) {
        error_append(err, "%s %s", separator, known);
        separator = ",";
        guess_offer(&guess, known);
    }
    blame_step(json_object_get(declaration, "setup"), name, err);
    blame_step(json_object_get(declaration, "plan"), name, err);
    return guess_append(guess, err);
}

bool kernel_names_check(const char *app_folder, const json_t *declaration, const struct app *app,
                        struct error *err)
{
    json_t *words = json_object(), *kernels = json_object(), *source;
    bool has_read_all = true, ok = true;
    size_t i;

    json_array_foreach(json_object_get(declaration, "sources"), i, source)
        has_read_all &=
            read_source(path_join(app_folder, json_string_value(source)).text, words, kernels);
    for (int k = 0; ok && has_read_all && k < app->kernel_count; k++)
        ok = json_has(words, bare_name(app->kernels[k]).text) ||
             refuse(declaration, app->kernels[k], kernels, err);
    json_decref(words);
    json_decref(kernels);
    return ok;
}
