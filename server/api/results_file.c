/* A result's output files, as they are or as NumPy arrays. */

#include "common/npy.h"
#include "common/outputs.h"
#include "common/spelling.h"
#include "db/feed.h"
#include "server/api/api.h"
#include "server/files/relay.h"
#include "server/files/store.h"

static bool reply_npy(struct request *request, const struct app *app, const struct buffer *buffer,
                      const char *spec, const struct output *output, struct error *err)
{
    const struct file_ref file = {output->sha256, output->size_bytes};
    const struct server *server = request->server;
    struct npy_shape shape;
    struct text head = {0};
    struct unit unit;
    bool ok;

    if (!unit_parse(app, spec, &unit, err) ||
        !npy_shape_of_buffer(buffer, &unit, file.size_bytes / (int64_t)buffer->element.size_bytes,
                             &shape, err))
        return false;
    npy_add_header(&head, &buffer->element, &shape);
    if (output->bytes) {
        text_add(&head, output->bytes, (size_t)file.size_bytes);
        ok = reply_binary(request, head.bytes, head.size);
    } else if (store_bucket(server->store)) {
        ok = relay_reply_after(request, &head, &file, err);
    } else {
        ok = reply_file_after(request, &head, store_path(server->folder, &file.sha256).text, err);
    }
    text_free(&head);
    return ok;
}

static bool reply_raw(struct request *request, const struct output *output, struct error *err)
{
    if (output->bytes)
        return reply_binary(request, output->bytes, (size_t)output->size_bytes);
    return api_reply_stored(request, &(struct file_ref){output->sha256, output->size_bytes}, err);
}

static bool reply_output(struct request *request, const struct app *app,
                         const struct event_row *event, struct error *err)
{
    const char *name = request->parts[2];
    struct output outputs[APP_MAX_OUTPUTS];
    struct guess guess = {.typed = name};

    if (!outputs_unpack(app, event->outputs.bytes, event->outputs.size, outputs, err))
        return false;
    for (int i = 0; i < app->output_count; i++) {
        const struct buffer *buffer = &app->buffers[app->outputs[i]];

        if (text_equal(buffer->name, name))
            return reply_raw(request, &outputs[i], err);
        if (text_equal(word_printf("%s.npy", buffer->name).text, name))
            return reply_npy(request, app, buffer, event->spec.bytes, &outputs[i], err);
        guess_offer(&guess, buffer->name);
    }
    error_record(err, ERR_NOT_FOUND, "%s has no output called %s", app->name, name);
    return guess_append(guess, err);
}

bool api_result_file(struct request *request, struct error *err)
{
    const struct manifest *manifest;
    struct event_row event = {0};
    struct batch_row batch;
    int64_t number;
    struct db *db;

    if (!api_find_batch(request, &db, &batch, &manifest, err) ||
        !value_parse_between("the unit's number", request->parts[1], 1, BATCH_MAX_UNITS, &number,
                             err))
        return false;
    const int64_t unit_id = UNIT_ID(batch.id, number);
    const bool ok = db_result_after(db, unit_id - 1, &event, err) &&
                    ((event.seq && event.unit_id == unit_id) ||
                     error_set(err, ERR_NOT_FOUND, "that unit has no result")) &&
                    reply_output(request, &manifest->app, &event, err);
    db_event_free(&event);
    return ok;
}
