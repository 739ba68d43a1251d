#include "server/validate/agreement.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/compare.h"

/* Each is one call to a remote store. */
#define CHUNK_BYTES (4 * MIB)

/* Equal hashes are not enough under a tolerance, which a NaN never passes; and unequal ones do not
 * say where the files differ. */
static bool needs_reading(const struct buffer *buffer, struct tolerance reals,
                          const struct output *a, const struct output *b)
{
    return buffer->is_compared && !a->bytes &&
           (!buffer->element.is_plain || reals.given || !hash_equal(&a->sha256, &b->sha256));
}

static void compare_inline(struct comparison *comparison, const struct buffer *buffer,
                           const struct output *a, const struct output *b)
{
    if (buffer->is_compared && a->bytes)
        comparison_add(comparison, &buffer->element, a->bytes, b->bytes,
                       buffer->role == ROLE_RESULT ? -1 : 0,
                       a->size_bytes / (int64_t)buffer->element.size_bytes);
}

/* Bounded outputs may. Their bytes are then not compared, nor is anything else. */
static bool differ_in_size(const struct app *app, const struct output *a, const struct output *b,
                           struct difference *difference)
{
    for (int i = 0; i < app->output_count; i++) {
        const struct buffer *buffer = &app->buffers[app->outputs[i]];

        if (!buffer->is_compared || a[i].size_bytes == b[i].size_bytes)
            continue;
        text_free(&difference->text);
        *difference = (struct difference){0};
        text_printf(&difference->text,
                    "%s has %" PRId64 " bytes in one report and %" PRId64 " in the other",
                    buffer->name, a[i].size_bytes, b[i].size_bytes);
        return true;
    }
    return false;
}

enum agreement agreement_of_reports(const struct app *app, struct tolerance reals,
                                    const struct output *a, const struct output *b,
                                    struct difference *difference)
{
    struct comparison comparison = {.reals = reals};
    bool has_files_to_read = false;

    if (differ_in_size(app, a, b, difference))
        return AGREEMENT_NO;
    for (int i = 0; i < app->output_count; i++) {
        const struct buffer *buffer = &app->buffers[app->outputs[i]];

        has_files_to_read |= needs_reading(buffer, reals, &a[i], &b[i]);
        compare_inline(&comparison, buffer, &a[i], &b[i]);
    }
    const bool agree = comparison_end(&comparison, difference);
    /* Whether a small difference is innocent depends on the rest. */
    if (has_files_to_read && (agree || difference->is_near))
        return AGREEMENT_PENDING;
    return agree ? AGREEMENT_YES : AGREEMENT_NO;
}

static bool compare_files(struct store *store, const struct field *element, const struct output *a,
                          const struct output *b, struct comparison *comparison, struct error *err)
{
    const int64_t element_bytes = (int64_t)element->size_bytes,
                  step_bytes = LESSER(CHUNK_BYTES / element_bytes * element_bytes, a->size_bytes);
    unsigned char *of_a = memory_new(2, (size_t)step_bytes), *of_b = of_a + step_bytes;
    bool ok = true;

    for (int64_t done = 0; ok && done < a->size_bytes; done += step_bytes) {
        const int64_t size = LESSER(a->size_bytes - done, step_bytes);

        ok = (store_read_at(store, &a->sha256, of_a, size, done, err) &&
              store_read_at(store, &b->sha256, of_b, size, done, err)) ||
             error_prefix(err, "cannot read the files of %s", element->name);
        if (ok)
            comparison_add(comparison, element, of_a, of_b, done / element_bytes,
                           size / element_bytes);
    }
    free(of_a);
    return ok;
}

bool agreement_of_files(struct store *store, const struct app *app, struct tolerance reals,
                        const struct output *a, const struct output *b,
                        struct difference *difference, struct error *err)
{
    struct comparison comparison = {.reals = reals};
    bool ok = true;

    if (differ_in_size(app, a, b, difference))
        return true;
    for (int i = 0; ok && i < app->output_count; i++) {
        const struct buffer *buffer = &app->buffers[app->outputs[i]];

        compare_inline(&comparison, buffer, &a[i], &b[i]);
        if (needs_reading(buffer, reals, &a[i], &b[i]))
            ok = compare_files(store, &buffer->element, &a[i], &b[i], &comparison, err);
    }
    comparison_end(&comparison, difference);
    return ok;
}
