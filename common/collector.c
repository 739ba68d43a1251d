#include "common/collector.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

void collector_start(struct collector *collector, const struct app *app, const struct unit *unit,
                     const char *prefix)
{
    *collector = (struct collector){app, unit, string_copy(prefix), .told_bytes = -1, .fd = -1};
}

static const struct buffer *current_buffer(const struct collector *collector)
{
    return &collector->app->buffers[collector->app->outputs[collector->current]];
}

static int64_t greatest_size(const struct collector *collector)
{
    return unit_buffer_bytes(collector->app, collector->unit,
                             collector->app->outputs[collector->current]);
}

static int64_t current_size(const struct collector *collector)
{
    return current_buffer(collector)->is_bounded ? collector->told_bytes : greatest_size(collector);
}

static bool take_size(struct collector *collector, const void *bytes, size_t size,
                      struct error *err)
{
    const struct buffer *buffer = current_buffer(collector);
    int64_t told_bytes = -1;

    if (size == sizeof told_bytes)
        memcpy(&told_bytes, bytes, size);
    if (told_bytes < 0 || told_bytes > greatest_size(collector) ||
        told_bytes % (int64_t)buffer->element.size_bytes)
        return error_set(err, ERR_UNIT, "the runner sent a size that %s cannot have", buffer->name);
    collector->told_bytes = told_bytes;
    return true;
}

/* Moves past each output that is whole, empty ones too. */
static void advance(struct collector *collector)
{
    while (collector->current < collector->app->output_count &&
           collector->received_bytes == current_size(collector)) {
        struct output output = {.size_bytes = collector->received_bytes};

        if (collector->fd >= 0)
            output.sha256 = hasher_finish(&collector->hasher);
        else
            output.bytes = (const unsigned char *)text_string(&collector->small);
        outputs_pack(&collector->packed, &output);
        file_close(&collector->fd);
        text_clear(&collector->small);
        collector->received_bytes = 0;
        collector->told_bytes = -1;
        collector->current++;
    }
}

static bool add_to_file(struct collector *collector, const void *bytes, size_t size,
                        struct error *err)
{
    const struct app *app = collector->app;
    const struct path path =
        path_printf("%s%s", collector->prefix, app->buffers[app->outputs[collector->current]].name);

    if (collector->fd < 0) {
        collector->fd = open(path.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
        if (collector->fd < 0)
            return error_errno(err, "cannot write %s", path.text);
        hasher_start(&collector->hasher);
    }
    hasher_add(&collector->hasher, bytes, size);
    return file_write_all(collector->fd, bytes, size) ||
           error_errno(err, "cannot write %s", path.text);
}

bool collector_add(struct collector *collector, const void *bytes, size_t size, struct error *err)
{
    advance(collector);
    if (collector->current < collector->app->output_count && current_size(collector) < 0)
        return take_size(collector, bytes, size, err);
    if (collector->current == collector->app->output_count ||
        (int64_t)size > current_size(collector) - collector->received_bytes)
        return error_set(err, ERR_UNIT, "the runner sent more than the unit's outputs hold");
    collector->received_bytes += (int64_t)size;
    if (current_size(collector) > INLINE_MAX_BYTES)
        return add_to_file(collector, bytes, size, err);
    text_add(&collector->small, bytes, size);
    return true;
}

bool collector_finish(struct collector *collector, struct error *err)
{
    advance(collector);
    return collector->current == collector->app->output_count ||
           error_set(err, ERR_UNIT, "the runner sent less than the unit's outputs hold");
}

void collector_free(struct collector *collector)
{
    if (collector->hasher.state)
        hasher_finish(&collector->hasher);
    if (collector->prefix)
        file_close(&collector->fd);
    free(collector->prefix);
    text_free(&collector->small);
    text_free(&collector->packed);
    *collector = (struct collector){0};
}
