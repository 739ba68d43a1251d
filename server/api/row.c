#include "server/api/row.h"

#include <inttypes.h>
#include <string.h>

#include "common/outputs.h"
#include "server/schedule/input_names.h"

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

static json_t *devices_json(const struct provenance *provenance)
{
    json_t *devices = json_array();

    for (int i = 0; i < provenance->source_count; i++) {
        const struct source *source = &provenance->sources[i];
        json_t *device =
            json_pack("{sI sI so}", "account", (json_int_t)source->account_id, "device",
                      (json_int_t)source->device_id, "model", json_printable(source->model));

        if (source->arch)
            json_object_update_new(
                device, json_pack("{si si}", "arch", source->arch, "driver", source->driver));
        json_array_append_new(devices, device);
    }
    return devices;
}

static const char *comparison_name(const struct batch_row *batch, const struct app *app)
{
    for (int i = 0; i < app->output_count; i++)
        if (app->buffers[app->outputs[i]].is_compared &&
            has_tolerance(&app->buffers[app->outputs[i]].element))
            return "tolerance";
    return batch->tolerance.given ? "tolerance" : "exact";
}

static json_t *validation_json(const struct batch_row *batch, const struct manifest *manifest,
                               const struct event_row *event, const struct provenance *provenance)
{
    const bool is_compared = provenance->source_count > 1;
    const bool is_unchecked = !is_compared && event->method == METHOD_QUORUM;

    return json_pack("{si ss si si so ss so so*}", "quorum", batch->quorum, "comparison",
                     is_compared ? comparison_name(batch, &manifest->app) : "none", "agreed",
                     provenance->source_count, "disagreed", provenance->disagreed_count, "bundle",
                     json_from_hash(&manifest->id), "method",
                     is_unchecked ? "none" : method_names[event->method], "devices",
                     devices_json(provenance), "tolerance", tolerance_to_json(batch->tolerance));
}

static json_t *files_json(const struct batch_row *batch, const struct app *app, int64_t unit_id,
                          const struct output *outputs, bool is_compared)
{
    json_t *files = json_object();

    for (int i = 0; i < app->output_count; i++) {
        const struct buffer *buffer = &app->buffers[app->outputs[i]];

        if (buffer->role != ROLE_OUTPUT)
            continue;
        const struct file_ref ref = output_file_ref(&outputs[i]);
        json_t *file = json_from_file_ref(&ref);
        json_object_set_new(file, "checked", json_boolean(buffer->is_compared && is_compared));
        json_object_set_new(file, "url",
                            json_sprintf(API_PREFIX "/batches/%s/units/%" PRId64 "/files/%s",
                                         batch->name, UNIT_NUMBER(unit_id), buffer->name));
        json_object_set_new(files, buffer->name, file);
    }
    return files;
}

static bool add_result(json_t *row, struct db *db, const struct batch_row *batch,
                       const struct manifest *manifest, const struct event_row *event,
                       struct error *err)
{
    const struct app *app = &manifest->app;
    struct output outputs[APP_MAX_OUTPUTS];
    struct provenance provenance;

    if (!outputs_unpack(app, event->outputs.bytes, event->outputs.size, outputs, err) ||
        !db_event_provenance(db, event, &provenance, err))
        return false;
    json_object_set_new(row, "result", outputs_result_json(app, outputs));
    json_object_set_new(
        row, "files", files_json(batch, app, event->unit_id, outputs, provenance.source_count > 1));
    json_object_set_new(row, "validation", validation_json(batch, manifest, event, &provenance));
    return true;
}

bool row_add_json(struct text *out, struct db *db, const struct batch_row *batch,
                  const struct manifest *manifest, const struct event_row *event, bool for_feed,
                  struct error *err)
{
    json_t *spec;

    if (!json_parse(event->spec.bytes, event->spec.size, &spec, err))
        return false;
    json_t *row = json_pack("{sI sI}", "seq", (json_int_t)event->seq, "unit",
                            (json_int_t)UNIT_NUMBER(event->unit_id));
    if (for_feed)
        json_object_update_new(row, json_pack("{ss ss}", "event", event_names[event->kind],
                                              "cursor", row_cursor(event).text));
    input_names_put_back(spec);
    json_object_update_new(row, spec);
    if (event->kind != EVENT_VALID)
        json_object_set_new(row, "reason", json_printable(text_string(&event->reason)));
    const bool ok = event->kind != EVENT_VALID || add_result(row, db, batch, manifest, event, err);
    if (ok) {
        json_add_text(out, row);
        text_add_string(out, "\n");
    }
    json_decref(row);
    return ok;
}

/* Such a cell is a number or is made of identifiers, so it needs no quoting, and is no formula. */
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

/* After "./" it names the same file, and a spreadsheet does not take it for a formula. */
static void add_name_cell(struct text *out, const char *name)
{
    const char *quote = strpbrk(name, ",;\"") ? "\"" : "";

    text_printf(out, ",%s%s", quote, name[0] && strchr("=+-@ ", name[0]) ? "./" : "");
    for (; *name; name++)
        text_add(out, *name == '"' ? "\"\"" : name, *name == '"' ? 2 : 1);
    text_add_string(out, quote);
}

void row_add_csv_header(struct text *out, const struct app *app, bool has_names)
{
    text_add_string(out, "unit");
    for (int i = 0; i < app->param_count; i++)
        text_printf(out, ",%s", app->params[i].name);
    for (int i = 0; has_names && i < app->buffer_count; i++)
        if (app->buffers[i].role == ROLE_INPUT)
            text_printf(out, ",%s.name", app->buffers[i].name);
    add_result_cells(out, app, NULL);
}

bool row_add_csv(struct text *out, const struct app *app, const struct event_row *event,
                 bool has_names, struct error *err)
{
    struct output outputs[APP_MAX_OUTPUTS];
    struct arena arena = {0};
    struct unit unit;
    json_t *spec;
    const bool ok = outputs_unpack(app, event->outputs.bytes, event->outputs.size, outputs, err) &&
                    json_parse_into(&arena, event->spec.bytes, event->spec.size, &spec, err) &&
                    unit_read(app, spec, &unit, err);

    if (ok) {
        const json_t *names = json_object_get(spec, INPUT_NAMES_KEY);

        text_printf(out, "%" PRId64, UNIT_NUMBER(event->unit_id));
        for (int i = 0; i < app->param_count; i++)
            text_printf(out, ",%s", value_format(unit.params[i], app->params[i].type).text);
        for (int i = 0; has_names && i < app->buffer_count; i++)
            if (app->buffers[i].role == ROLE_INPUT)
                add_name_cell(out, json_string_at(names, app->buffers[i].name));
        add_result_cells(out, app, outputs);
    }
    arena_free(&arena);
    return ok;
}
