#include "server/api/row.h"

#include <inttypes.h>

#include "common/outputs.h"

struct word row_cursor(const struct event_row *event)
{
    return word_printf("%" PRId64 "-%" PRId64, event->seq, event->stamp);
}

static bool has_tolerance(const struct field *field)
{
    for (int i = 0; i < field->member_count; i++)
        if (has_tolerance(&field->members[i]))
            return true;
    return !field->members && field->tolerance.given;
}

static json_t *validation_json(const struct batch_row *batch, const struct manifest *manifest,
                               const struct event_row *event)
{
    const struct app *app = &manifest->app;
    const char *comparison = "exact";

    for (int i = 0; i < app->output_count; i++)
        if (app->buffers[app->outputs[i]].is_compared &&
            has_tolerance(&app->buffers[app->outputs[i]].element))
            comparison = "tolerance";
    return json_pack("{si ss si si so}", "quorum", batch->quorum, "comparison",
                     batch->quorum > 1 ? comparison : "none", "agreed", event->agreed_count,
                     "disagreed", event->disagreed_count, "bundle", json_from_hash(&manifest->id));
}

static json_t *files_json(const struct batch_row *batch, const struct app *app, int64_t unit_id,
                          const struct output *outputs)
{
    json_t *files = json_object();

    for (int i = 0; i < app->output_count; i++) {
        const struct buffer *buffer = &app->buffers[app->outputs[i]];

        if (buffer->role != ROLE_OUTPUT)
            continue;
        const struct file_ref ref = output_file_ref(&outputs[i]);
        json_t *file = json_from_file_ref(&ref);
        json_object_set_new(file, "checked",
                            json_boolean(buffer->is_compared && batch->quorum > 1));
        json_object_set_new(file, "url",
                            json_sprintf(API_PREFIX "/batches/%s/units/%" PRId64 "/files/%s",
                                         batch->name, UNIT_NUMBER(unit_id), buffer->name));
        json_object_set_new(files, buffer->name, file);
    }
    return files;
}

bool row_add_json(struct text *out, const struct batch_row *batch, const struct manifest *manifest,
                  const struct event_row *event, bool for_feed, struct error *err)
{
    const struct app *app = &manifest->app;
    struct output outputs[APP_MAX_OUTPUTS];
    json_t *spec;

    if ((event->task_id &&
         !outputs_unpack(app, event->outputs.bytes, event->outputs.size, outputs, err)) ||
        !json_parse(event->spec.bytes, event->spec.size, &spec, err))
        return false;
    json_t *row = json_pack("{sI sI}", "seq", (json_int_t)event->seq, "unit",
                            (json_int_t)UNIT_NUMBER(event->unit_id));
    if (for_feed)
        json_object_update_new(row,
                               json_pack("{ss ss}", "event", event->task_id ? "valid" : "failed",
                                         "cursor", row_cursor(event).text));
    json_object_update_new(row, spec);
    json_object_update_new(
        row, event->task_id
                 ? json_pack("{so so so}", "result", outputs_result_json(app, outputs), "files",
                             files_json(batch, app, event->unit_id, outputs), "validation",
                             validation_json(batch, manifest, event))
                 : json_pack("{so}", "reason", json_printable(text_string(&event->reason))));
    json_add_text(out, row);
    text_add_string(out, "\n");
    json_decref(row);
    return true;
}

/* Every cell is a number or is made of identifiers, so none needs quoting, or could be a formula.
 */
struct csv_line {
    struct text *out;
    const unsigned char *record; /* NULL for the header */
};

static void add_cell(void *context, const char *path, enum scalar type, size_t offset)
{
    const struct csv_line *line = context;

    text_add_string(line->out, ",");
    text_add_string(line->out,
                    line->record ? value_format(scalar_load(type, line->record + offset), type).text
                                 : path);
}

static void add_result_cells(struct text *out, const struct app *app, const struct output *outputs)
{
    for (int i = 0; i < app->output_count; i++)
        if (app->buffers[app->outputs[i]].role == ROLE_RESULT)
            record_each_scalar(&app->buffers[app->outputs[i]].element, add_cell,
                               &(struct csv_line){out, outputs ? outputs[i].bytes : NULL});
    text_add_string(out, "\n");
}

void row_add_csv_header(struct text *out, const struct app *app)
{
    text_add_string(out, "unit");
    for (int i = 0; i < app->param_count; i++)
        text_printf(out, ",%s", app->params[i].name);
    add_result_cells(out, app, NULL);
}

bool row_add_csv(struct text *out, const struct app *app, const struct event_row *event,
                 struct error *err)
{
    struct output outputs[APP_MAX_OUTPUTS];
    struct unit unit;

    if (!outputs_unpack(app, event->outputs.bytes, event->outputs.size, outputs, err) ||
        !unit_parse(app, event->spec.bytes, &unit, err))
        return false;
    text_printf(out, "%" PRId64, UNIT_NUMBER(event->unit_id));
    for (int i = 0; i < app->param_count; i++)
        text_printf(out, ",%s", value_format(unit.params[i], app->params[i].type).text);
    add_result_cells(out, app, outputs);
    return true;
}
