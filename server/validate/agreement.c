#include "server/validate/agreement.h"

#include <stdlib.h>

#include "common/compare.h"

/* Each is one call to a remote store. */
#define CHUNK_BYTES (4 * MIB)

static bool needs_reading(const struct buffer *buffer, const struct output *output)
{
    /* Equal hashes are not enough under a tolerance, which a NaN never passes. */
    return buffer->is_compared && !output->bytes && !buffer->element.is_plain;
}

enum agreement agreement_of_reports(const struct app *app, const struct output *a,
                                    const struct output *b, struct text *difference)
{
    enum agreement agreement = AGREEMENT_YES;

    for (int i = 0; i < app->output_count; i++) {
        const struct buffer *buffer = &app->buffers[app->outputs[i]];

        if (needs_reading(buffer, &a[i])) {
            agreement = AGREEMENT_PENDING;
        } else if (buffer->is_compared && a[i].bytes) {
            if (!compare_elements(
                    &buffer->element, a[i].bytes, b[i].bytes, buffer->role == ROLE_RESULT ? -1 : 0,
                    a[i].size_bytes / (int64_t)buffer->element.size_bytes, difference))
                return AGREEMENT_NO;
        } else if (buffer->is_compared && !hash_equal(&a[i].sha256, &b[i].sha256)) {
            text_printf(difference, "the files of %s differ", buffer->name);
            return AGREEMENT_NO;
        }
    }
    return agreement;
}

static bool compare_files(struct store *store, const struct field *element, const struct output *a,
                          const struct output *b, struct text *difference, struct error *err)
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
        if (ok && !compare_elements(element, of_a, of_b, done / element_bytes, size / element_bytes,
                                    difference))
            break;
    }
    free(of_a);
    return ok;
}

bool agreement_of_files(struct store *store, const struct app *app, const struct output *a,
                        const struct output *b, struct text *difference, struct error *err)
{
    bool ok = true;

    for (int i = 0; ok && !difference->size && i < app->output_count; i++) {
        const struct buffer *buffer = &app->buffers[app->outputs[i]];

        if (needs_reading(buffer, &a[i]))
            ok = compare_files(store, &buffer->element, &a[i], &b[i], difference, err);
    }
    return ok;
}
