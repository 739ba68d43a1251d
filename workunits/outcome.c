#include "workunits/outcome.h"

#include <inttypes.h>
#include <stdlib.h>

#define CHUNK_BYTES (4 * MIB)

struct side {
    struct output output;
    int fd;
    unsigned char *chunk;
};

static bool open_side(const struct app *app, int place, const struct outcome *outcome,
                      struct side *side, struct error *err)
{
    const char *name = app->buffers[app->outputs[place]].name;
    struct output outputs[APP_MAX_OUTPUTS];

    if (!outputs_unpack(app, outcome->packed.bytes, outcome->packed.size, outputs, err))
        return false;
    side->output = outputs[place];
    if (side->output.bytes)
        return true;
    side->chunk = memory_new(CHUNK_BYTES, 1);
    return file_open(path_printf("%s%s", outcome->prefix.text, name).text, &side->fd, NULL, err);
}

static bool compare_files(const struct field *element, const struct side sides[2],
                          struct comparison *comparison, struct error *err)
{
    const int64_t size = (int64_t)element->size_bytes, count = sides[0].output.size_bytes / size;

    for (int64_t first = 0; first < count; first += CHUNK_BYTES / size) {
        const int64_t taken = LESSER(count - first, CHUNK_BYTES / size);

        for (int i = 0; i < 2; i++)
            if (!file_read_at(sides[i].fd, sides[i].chunk, (size_t)(taken * size), first * size))
                return error_errno(err, "cannot read back the output %s", element->name);
        comparison_add(comparison, element, sides[0].chunk, sides[1].chunk, first, taken);
    }
    return true;
}

static bool compare_sides(const struct buffer *buffer, const struct side sides[2],
                          struct difference *difference, struct error *err)
{
    const int64_t size = (int64_t)buffer->element.size_bytes;
    const int64_t count = sides[0].output.size_bytes / size;
    struct comparison comparison = {0};
    bool ok = true;

    if (sides[0].output.size_bytes != sides[1].output.size_bytes) {
        text_printf(&difference->text, "%s has %s in one report and %" PRId64 " in the other",
                    buffer->name, word_count(count, "element").text,
                    sides[1].output.size_bytes / size);
        return true;
    }
    if (sides[0].output.bytes)
        comparison_add(&comparison, &buffer->element, sides[0].output.bytes, sides[1].output.bytes,
                       buffer->role == ROLE_RESULT ? -1 : 0, count);
    else
        ok = compare_files(&buffer->element, sides, &comparison, err);
    comparison_end(&comparison, difference);
    return ok;
}

bool outcome_compare(const struct app *app, int place, const struct outcome *a,
                     const struct outcome *b, struct difference *difference, struct error *err)
{
    const struct buffer *buffer = &app->buffers[app->outputs[place]];
    struct side sides[2] = {{.fd = -1}, {.fd = -1}};

    text_free(&difference->text);
    *difference = (struct difference){0};
    const bool ok = !buffer->is_compared || (open_side(app, place, a, &sides[0], err) &&
                                             open_side(app, place, b, &sides[1], err) &&
                                             compare_sides(buffer, sides, difference, err));
    for (int i = 0; i < 2; i++) {
        file_close(&sides[i].fd);
        free(sides[i].chunk);
    }
    return ok;
}
