#include "server/validate/agreement.h"

#include <stdlib.h>

#include "common/compare.h"
#include "server/files/store.h"

#define CHUNK_BYTES MIB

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

static bool compare_files(const struct field *element, const int fds[2], int64_t size_bytes,
                          struct text *difference, struct error *err)
{
    const int64_t element_bytes = (int64_t)element->size_bytes,
                  step_bytes = CHUNK_BYTES / element_bytes * element_bytes;
    unsigned char *a = memory_new(2, CHUNK_BYTES), *b = a + CHUNK_BYTES;
    bool ok = true;

    for (int64_t done = 0; ok && done < size_bytes; done += step_bytes) {
        const int64_t size = LESSER(size_bytes - done, step_bytes);

        ok = (file_read_at(fds[0], a, (size_t)size, done) &&
              file_read_at(fds[1], b, (size_t)size, done)) ||
             error_errno(err, "cannot read the files of %s", element->name);
        if (ok && !compare_elements(element, a, b, done / element_bytes, size / element_bytes,
                                    difference))
            break;
    }
    free(a);
    return ok;
}

bool agreement_of_files(const char *folder, const struct app *app, const struct output *a,
                        const struct output *b, struct text *difference, struct error *err)
{
    bool ok = true;

    for (int i = 0; ok && !difference->size && i < app->output_count; i++) {
        const struct buffer *buffer = &app->buffers[app->outputs[i]];
        int fds[2] = {-1, -1};

        if (!needs_reading(buffer, &a[i]))
            continue;
        ok = file_open(store_path(folder, &a[i].sha256).text, &fds[0], NULL, err) &&
             file_open(store_path(folder, &b[i].sha256).text, &fds[1], NULL, err) &&
             compare_files(&buffer->element, fds, a[i].size_bytes, difference, err);
        file_close(&fds[0]);
        file_close(&fds[1]);
    }
    return ok;
}
