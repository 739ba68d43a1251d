#include "common/plan.h"

#include "common/plan_reader.h"
#include "common/spelling.h"

static bool read_steps(struct plan_reader *reader, const json_t *owner, const char *key,
                       const char *outer, struct error *err);

/* Takes the next slot, and gives it the name at `key`, or else `preset`, or else none. */
static bool bind(struct plan_reader *reader, const json_t *json, const char *key,
                 const char *preset, struct error *err)
{
    const int slot = reader->slot_count++;
    const char *name = preset;

    if (slot >= APP_MAX_SLOTS - 2)
        return error_set(err, ERR_INVALID, "the app has too many names");
    if (json_has(json, key) && !json_get_string(json, key, &name, err))
        return false;
    if (!name)
        return true;
    if (!expr_check_new_name(&reader->scope, name, err)) {
        error_append(err, "; choose another with \"%s\"", key);
        return false;
    }
    reader->names[reader->scope.name_count++] =
        (struct expr_name){arena_string(&reader->app->arena, name), slot, NULL};
    return true;
}

static bool same_layout(const struct field *a, const struct field *b)
{
    if (a->member_count != b->member_count || a->type != b->type || a->count != b->count)
        return false;
    for (int i = 0; i < a->member_count; i++)
        if (!same_layout(&a->members[i], &b->members[i]))
            return false;
    return true;
}

static bool check_same_type(const struct app *app, const struct step *step, struct error *err)
{
    const struct buffer *from = &app->buffers[step->from.buffer];
    const struct buffer *to = &app->buffers[step->to.buffer];

    return same_layout(&from->element, &to->element) ||
           error_set(err, ERR_INVALID, "%s and %s have different types", from->name, to->name);
}

static bool holds_bytes(const struct app *app, struct span span)
{
    const struct field *element = &app->buffers[span.buffer].element;

    return !element->members && element->type == SCALAR_U8;
}

static bool read_fill(struct plan_reader *reader, const json_t *json, struct step *step,
                      struct error *err)
{
    return plan_read_writable(reader, json_object_get(json, "fill"), &step->to.buffer, err) &&
           plan_read_optional(reader, json, "value", &step->value, err) &&
           plan_read_optional(reader, json, "offset", &step->to.offset, err) &&
           plan_read_optional(reader, json, "count", &step->count, err);
}

static bool read_copy(struct plan_reader *reader, const json_t *json, struct step *step,
                      struct error *err)
{
    return plan_read_buffer(reader, json_object_get(json, "copy"), &step->from.buffer, err) &&
           (plan_read_writable(reader, json_object_get(json, "to"), &step->to.buffer, err) ||
            error_prefix(err, "\"to\"")) &&
           plan_read_optional(reader, json, "offset", &step->from.offset, err) &&
           plan_read_optional(reader, json, "to_offset", &step->to.offset, err) &&
           plan_read_optional(reader, json, "count", &step->count, err) &&
           (holds_bytes(reader->app, step->from) || holds_bytes(reader->app, step->to) ||
            check_same_type(reader->app, step, err));
}

static bool read_swap(struct plan_reader *reader, const json_t *json, struct step *step,
                      struct error *err)
{
    const json_t *pair = json_object_get(json, "swap");

    if (json_array_size(pair) != 2)
        return error_set(err, ERR_INVALID, "\"swap\" takes a list of two buffers");
    return plan_read_writable(reader, json_array_get(pair, 0), &step->from.buffer, err) &&
           plan_read_writable(reader, json_array_get(pair, 1), &step->to.buffer, err) &&
           check_same_type(reader->app, step, err);
}

static bool read_let(struct plan_reader *reader, const json_t *json, struct step *step,
                     struct error *err)
{
    return plan_read_required(reader, json, "value", &step->value, err) &&
           bind(reader, json, "let", NULL, err);
}

static bool read_scratch(struct plan_reader *reader, const json_t *json, struct step *step,
                         struct error *err)
{
    json_t *list = NULL, *item;
    size_t i;
    int buffer;

    if (json_has(json, "scratch") && !json_get_array(json, "scratch", APP_MAX_BUFFERS, &list, err))
        return false;
    json_array_foreach(list, i, item) {
        if (!plan_read_writable(reader, item, &buffer, err))
            return error_prefix(err, "\"scratch\"");
        step->scratch |= UINT64_C(1) << buffer;
    }
    return true;
}

static bool read_body(struct plan_reader *reader, const json_t *json, struct step *step,
                      struct error *err)
{
    if (reader->depth == APP_MAX_LOOP_DEPTH)
        return error_set(err, ERR_INVALID, "loops nest more than %d deep", APP_MAX_LOOP_DEPTH);
    reader->depth++;
    const bool ok =
        read_scratch(reader, json, step, err) && read_steps(reader, json, "do", step->place, err);
    reader->depth--;
    return ok;
}

static bool read_repeat(struct plan_reader *reader, const json_t *json, struct step *step,
                        struct error *err)
{
    static const char *const at_cap_names[] = {"fail", "continue", NULL};
    const int names_outside = reader->scope.name_count;
    int at_cap = 0;

    if (json_has(json, "at_cap") && !json_has(json, "until"))
        return error_set(err, ERR_INVALID, "\"at_cap\" needs an \"until\"");
    const bool ok =
        plan_read_required(reader, json, "repeat", &step->count, err) &&
        bind(reader, json, "index", NULL, err) && read_body(reader, json, step, err) &&
        plan_read_optional(reader, json, "until", &step->value, err) &&
        (!json_has(json, "at_cap") || json_get_choice(json, "at_cap", at_cap_names, &at_cap, err));
    step->continues_at_cap = at_cap == 1;
    reader->scope.name_count = names_outside;
    return ok;
}

static bool read_range(struct plan_reader *reader, const json_t *json, struct step *step,
                       struct error *err)
{
    const json_t *range = json_object_get(json, "split");

    if (!json_is_array(range))
        return plan_read_required(reader, json, "split", &step->count, err);
    if (json_array_size(range) != 2)
        return error_set(err, ERR_INVALID, "\"split\" takes a count, or [start, end]");
    return expr_parse(json_array_get(range, 0), &reader->scope, &step->start, err) &&
           expr_parse(json_array_get(range, 1), &reader->scope, &step->count, err);
}

static bool read_split(struct plan_reader *reader, const json_t *json, struct step *step,
                       struct error *err)
{
    const int names_outside = reader->scope.name_count;
    const bool ok = read_range(reader, json, step, err) &&
                    plan_read_optional(reader, json, "multiple", &step->multiple, err) &&
                    plan_read_optional(reader, json, "max", &step->longest, err) &&
                    bind(reader, json, "first", "first", err) &&
                    bind(reader, json, "length", "length", err) &&
                    read_body(reader, json, step, err);

    reader->scope.name_count = names_outside;
    return ok;
}

static bool read_fail(struct plan_reader *reader, const json_t *json, struct step *step,
                      struct error *err)
{
    const char *message;

    if (!json_get_string(json, "fail", &message, err))
        return false;
    step->message = arena_string(&reader->app->arena, message);
    return plan_read_required(reader, json, "if", &step->value, err);
}

static const struct step_form {
    bool (*read)(struct plan_reader *reader, const json_t *json, struct step *step,
                 struct error *err);
    const char *keys[8]; /* the first one names the step */
} forms[] = {
    [STEP_KERNEL] = {plan_read_kernel, {"kernel", "grid", "block", "shared", "args"}},
    [STEP_FILL] = {read_fill, {"fill", "value", "offset", "count"}},
    [STEP_COPY] = {read_copy, {"copy", "to", "offset", "to_offset", "count"}},
    [STEP_SWAP] = {read_swap, {"swap"}},
    [STEP_LET] = {read_let, {"let", "value"}},
    [STEP_REPEAT] = {read_repeat, {"repeat", "index", "until", "at_cap", "scratch", "do"}},
    [STEP_SPLIT] = {read_split, {"split", "first", "length", "multiple", "max", "scratch", "do"}},
    [STEP_FAIL] = {read_fail, {"fail", "if"}},
    [STEP_SET_SYMBOL] = {plan_read_symbol,
                         {"symbol", "value", "from", "to", "offset", "to_offset", "count"}},
};

static bool refuse_step(const json_t *json, struct error *err)
{
    const char *first_key = json_object_iter_key(json_object_iter((json_t *)json));
    struct guess guess = {.typed = first_key ? first_key : ""};

    error_record(err, ERR_INVALID, "%s is not a step; a step has one of the keys",
                 json_brief(json).text);
    for (size_t kind = 0; kind < COUNT_OF(forms); kind++) {
        error_append(err, "%s %s", kind ? "," : "", forms[kind].keys[0]);
        guess_offer(&guess, forms[kind].keys[0]);
    }
    return guess_append(guess, err);
}

static bool read_step(struct plan_reader *reader, const json_t *json, struct step *step,
                      struct error *err)
{
    step->slot = reader->slot_count;
    reader->named_before = reader->named;
    for (size_t kind = 0; kind < COUNT_OF(forms); kind++) {
        if (json_has(json, forms[kind].keys[0])) {
            step->kind = kind;
            return json_check_keys(json, forms[kind].keys, err) &&
                   forms[kind].read(reader, json, step, err);
        }
    }
    return refuse_step(json, err);
}

/* `outer` is the place of the loop that holds these steps, or "". */
static bool read_steps(struct plan_reader *reader, const json_t *owner, const char *key,
                       const char *outer, struct error *err)
{
    struct app *app = reader->app;
    json_t *list, *item;
    size_t i;

    if (!json_get_array(owner, key, APP_MAX_STEPS, &list, err))
        return false;
    if (json_array_size(list) == 0)
        return error_set(err, ERR_INVALID, "\"%s\" has no steps", key);
    json_array_foreach(list, i, item) {
        if (app->step_count == APP_MAX_STEPS)
            return error_set(err, ERR_INVALID, "an app has at most %d steps", APP_MAX_STEPS);
        struct step *step = &app->steps[app->step_count++];
        step->place = arena_string(
            &app->arena, word_printf("%s%s%s[%zu]", outer, outer[0] ? "." : "", key, i).text);
        if (!read_step(reader, item, step, err)) {
            reader->failed_at = reader->failed_at ? reader->failed_at : step->place;
            return error_blame(err, item);
        }
        step->end = app->step_count;
    }
    return true;
}

static bool read_part(struct plan_reader *reader, const json_t *json,
                      const struct expr_scope *declared, bool is_setup, struct error *err)
{
    reader->in_setup = is_setup;
    reader->scope = (struct expr_scope){reader->names, 0, true, declared->arena};
    for (int i = 0; i < declared->name_count; i++) {
        const struct expr_name *name = &declared->names[i];

        if (!is_setup || (name->element && reader->app->buffers[name->index].role == ROLE_TABLE))
            reader->names[reader->scope.name_count++] = *name;
    }
    if (read_steps(reader, json, is_setup ? "setup" : "plan", "", err))
        return true;
    return reader->failed_at && error_prefix(err, "%s", reader->failed_at);
}

bool plan_read(const json_t *json, const struct expr_scope *declared, struct app *app,
               struct error *err)
{
    struct plan_reader reader = {.app = app, .slot_count = app->param_count};

    for (int i = 0; i < app->buffer_count; i++)
        if (app->buffers[i].max_count)
            app->buffers[i].count_slot = reader.slot_count++;
    app->steps = arena_new(&app->arena, APP_MAX_STEPS, sizeof *app->steps);
    if (json_has(json, "setup") && !read_part(&reader, json, declared, true, err))
        return false;
    app->setup_count = app->step_count;
    for (int i = 0; i < app->buffer_count; i++)
        if (app->buffers[i].role == ROLE_TABLE && !app->buffers[i].file &&
            !(reader.filled_tables >> i & 1))
            return error_set(err, ERR_INVALID,
                             "buffers.%s: a table needs a \"file\", or a \"setup\" that fills it",
                             app->buffers[i].name);
    return read_part(&reader, json, declared, false, err);
}
