#include "server/api/row.h"

#include <inttypes.h>
#include <string.h>

#include "common/outputs.h"
#include "common/text_cell.h"
#include "server/api/row_number.h"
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

static const char *comparison_name(const struct batch_row *batch, const struct app *app)
{
    for (int i = 0; i < app->output_count; i++)
        if (app->buffers[app->outputs[i]].is_compared &&
            has_tolerance(&app->buffers[app->outputs[i]].element))
            return "tolerance";
    return batch->tolerance.given ? "tolerance" : "exact";
}

void row_form_start(struct row_form *form, const struct batch_row *batch,
                    const struct manifest *manifest, bool for_feed)
{
    json_t *tolerance = tolerance_to_json(batch->tolerance);

    *form = (struct row_form){batch, &manifest->app, for_feed,
                              .comparison = comparison_name(batch, &manifest->app)};
    text_printf(&form->bundle, ",\"bundle\":\"%s\"", hash_format(&manifest->id).text);
    if (tolerance) {
        text_add_string(&form->tolerance, ",\"tolerance\":");
        json_add_text(&form->tolerance, tolerance);
    }
    json_decref(tolerance);
}

void row_form_free(struct row_form *form)
{
    text_free(&form->bundle);
    text_free(&form->tolerance);
}

/* In these two, `before` ends with a key and its colon. */
static void add_integer(struct text *out, const char *before, int64_t integer)
{
    text_add_string(out, before);
    text_add_integer(out, integer);
}

static void add_string(struct text *out, const char *before, const char *string)
{
    text_add_string(out, before);
    text_cell_add_json(out, string);
}

/* For a member of the object that `out` is in the middle of. */
static void add_key(struct text *out, const char *name)
{
    add_string(out, out->bytes[out->size - 1] == '{' ? "" : ",", name);
    text_add(out, ":", 1);
}

static void add_element(struct text *out, const struct field *element, const unsigned char *bytes);

static void add_members(struct text *out, const struct field *record, const unsigned char *bytes)
{
    for (int i = 0; i < record->member_count; i++) {
        const struct field *member = &record->members[i];

        add_key(out, member->name);
        text_add(out, "[", member->is_array);
        for (int64_t k = 0; k < member->count; k++) {
            text_add(out, ",", k > 0);
            add_element(out, member, bytes + member->offset + k * member->size_bytes);
        }
        text_add(out, "]", member->is_array);
    }
}

static void add_element(struct text *out, const struct field *element, const unsigned char *bytes)
{
    if (!element->members) {
        number_add_json(out, scalar_load(element->type, bytes), element->type);
        return;
    }
    text_add(out, "{", 1);
    add_members(out, element, bytes);
    text_add(out, "}", 1);
}

static void add_result(struct text *out, const struct app *app, const struct output *outputs)
{
    text_add_string(out, ",\"result\":{");
    for (int i = 0; i < app->output_count; i++) {
        const struct buffer *buffer = &app->buffers[app->outputs[i]];

        if (buffer->role != ROLE_RESULT)
            continue;
        if (buffer->element.members) {
            add_members(out, &buffer->element, outputs[i].bytes);
        } else {
            add_key(out, buffer->name);
            add_element(out, &buffer->element, outputs[i].bytes);
        }
    }
    text_add(out, "}", 1);
}

/* The names of batches and of buffers need no escaping, in JSON or in a URL. */
static void add_files(struct text *out, const struct row_form *form, int64_t unit_id,
                      const struct output *outputs, bool is_compared)
{
    text_add_string(out, ",\"files\":{");
    for (int i = 0; i < form->app->output_count; i++) {
        const struct buffer *buffer = &form->app->buffers[form->app->outputs[i]];

        if (buffer->role != ROLE_OUTPUT)
            continue;
        const struct file_ref file = output_file_ref(&outputs[i]);
        add_key(out, buffer->name);
        add_integer(out, "{\"size\":", file.size_bytes);
        add_string(out, ",\"sha256\":", hash_format(&file.sha256).text);
        text_add_string(out, ",\"checked\":");
        text_add_string(out, buffer->is_compared && is_compared ? "true" : "false");
        text_add_string(out, ",\"url\":\"" API_PREFIX "/batches/");
        text_add_string(out, form->batch->name);
        add_integer(out, "/units/", UNIT_NUMBER(unit_id));
        text_add_string(out, "/files/");
        text_add_string(out, buffer->name);
        text_add_string(out, "\"}");
    }
    text_add(out, "}", 1);
}

static void add_devices(struct text *out, const struct provenance *provenance)
{
    text_add_string(out, ",\"devices\":[");
    for (int i = 0; i < provenance->source_count; i++) {
        const struct source *source = &provenance->sources[i];

        add_integer(out, i ? ",{\"account\":" : "{\"account\":", source->account_id);
        add_integer(out, ",\"device\":", source->device_id);
        add_string(out, ",\"model\":", source->model);
        if (source->arch) {
            add_integer(out, ",\"arch\":", source->arch);
            add_integer(out, ",\"driver\":", source->driver);
        }
        text_add(out, "}", 1);
    }
    text_add(out, "]", 1);
}

static void add_validation(struct text *out, const struct row_form *form,
                           const struct event_row *event, const struct provenance *provenance)
{
    const bool is_compared = provenance->source_count > 1;
    const bool is_unchecked = !is_compared && event->method == METHOD_QUORUM;

    add_integer(out, ",\"validation\":{\"quorum\":", form->batch->quorum);
    add_string(out, ",\"comparison\":", is_compared ? form->comparison : "none");
    add_integer(out, ",\"agreed\":", provenance->source_count);
    add_integer(out, ",\"disagreed\":", provenance->disagreed_count);
    text_add(out, form->bundle.bytes, form->bundle.size);
    add_string(out, ",\"method\":", is_unchecked ? "none" : method_names[event->method]);
    add_devices(out, provenance);
    text_add(out, form->tolerance.bytes, form->tolerance.size);
    text_add(out, "}", 1);
}

static bool add_outcome(struct text *out, struct db *db, const struct row_form *form,
                        const struct event_row *event, struct error *err)
{
    struct output outputs[APP_MAX_OUTPUTS];
    struct provenance provenance;

    if (event->kind != EVENT_VALID) {
        add_string(out, ",\"reason\":", text_string(&event->reason));
        return true;
    }
    if (!outputs_unpack(form->app, event->outputs.bytes, event->outputs.size, outputs, err) ||
        !db_event_provenance(db, event, &provenance, err))
        return false;
    add_result(out, form->app, outputs);
    add_files(out, form, event->unit_id, outputs, provenance.source_count > 1);
    add_validation(out, form, event, &provenance);
    return true;
}

/* Adds an object's members, without its braces. */
static bool add_inside(struct text *out, const struct text *object, struct error *err)
{
    if (object->size <= 2 || object->bytes[0] != '{' || object->bytes[object->size - 1] != '}')
        return error_set(err, ERR_STORE, "a unit's stored values are damaged");
    text_add(out, ",", 1);
    text_add(out, object->bytes + 1, object->size - 2);
    return true;
}

static bool add_spec(struct text *out, const struct text *stored, struct error *err)
{
    struct text named = {0};
    json_t *spec;

    if (!input_names_are_in(text_string(stored)))
        return add_inside(out, stored, err);
    if (!json_parse(stored->bytes, stored->size, &spec, err))
        return error_recode(err, ERR_STORE);
    input_names_put_back(spec);
    json_add_text(&named, spec);
    const bool ok = add_inside(out, &named, err);
    json_decref(spec);
    text_free(&named);
    return ok;
}

bool row_add_json(struct text *out, struct db *db, const struct row_form *form,
                  const struct event_row *event, struct error *err)
{
    add_integer(out, "{\"seq\":", event->seq);
    add_integer(out, ",\"unit\":", UNIT_NUMBER(event->unit_id));
    if (form->for_feed) {
        add_string(out, ",\"event\":", event_names[event->kind]);
        add_string(out, ",\"cursor\":", row_cursor(event).text);
    }
    if (!add_spec(out, &event->spec, err) || !add_outcome(out, db, form, event, err))
        return false;
    text_add(out, "}", 1);
    return true;
}
