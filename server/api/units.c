/* A batch's units, and one unit's tasks and disagreements. */
#include <inttypes.h>
#include <stdlib.h>

#include "common/clock.h"
#include "db/browse.h"
#include "server/api/access.h"
#include "server/api/api.h"
#include "server/schedule/input_names.h"
#include "server/validate/agreement.h"

#define UNIT_MAX_NUMBER UNIT_NUMBER(INT64_MAX)

/* One request's reading of a batch, all of one moment. */
struct view {
    struct request *request;
    struct db *db;
    struct batch_row batch;
    const struct manifest *manifest;
    struct unit_row unit; /* the one in hand */
};

static enum unit_state state_of(const struct view *view)
{
    return view->unit.state == UNIT_OPEN && view->batch.state == BATCH_CANCELLED ? UNIT_CANCELLED
                                                                                 : view->unit.state;
}

static bool describe_unit(struct view *view, int64_t number, json_t *json, struct error *err)
{
    json_t *spec;

    if (!db_unit_get(view->db, UNIT_ID(view->batch.id, number), &view->unit, err) ||
        !json_parse(view->unit.spec.bytes, view->unit.spec.size, &spec, err))
        return false;
    input_names_put_back(spec);
    json_object_update_new(json, json_pack("{sI ss}", "unit", (json_int_t)number, "state",
                                           unit_filter_names[state_of(view)]));
    json_object_update_new(json, spec);
    return true;
}

static bool list_units(struct view *view, json_t *reply, struct error *err)
{
    struct unit_page page = {0};
    int filter = FILTER_NONE;

    if (!api_query_choice(view->request, "state", unit_filter_names, &filter, err) ||
        !api_query_page(view->request, UNIT_MAX_NUMBER, &page.after, &page.most, err))
        return false;
    page.filter = filter;
    page.numbers = memory_new((size_t)page.most, sizeof *page.numbers);
    bool ok = db_units_browse(view->db, &view->batch, &page, err);
    json_t *list = json_array();

    for (int i = 0; ok && i < page.count; i++) {
        json_array_append_new(list, json_object());
        ok = describe_unit(view, page.numbers[i], json_array_get(list, (size_t)i), err);
    }
    json_object_update_new(
        reply, json_pack("{so so}", "units", list, "next", api_integer_or_null(page.next)));
    free(page.numbers);
    return ok;
}

/* Why a host handed a task back is about its machine, and not about the unit. */
static json_t *task_json(const struct view *view, const struct task_card *task)
{
    const struct token_row *caller = &view->request->caller;
    const bool shows_message = task->message[0] && (task->state == TASK_ERRORED ||
                                                    access_is_insider(caller, &view->batch));
    json_t *json = json_pack(
        "{sI ss sI so sI so ss ss? so so}", "task", (json_int_t)task->id, "state",
        task_state_names[task->state], "account_id", (json_int_t)task->account_id, "account",
        json_printable(task->account), "device", (json_int_t)task->device_id, "model",
        json_printable(task->model), "leased", clock_format(task->leased_ms).text, "ended",
        task->ended_ms ? clock_format(task->ended_ms).text : NULL, "run_ms",
        task->has_outputs ? json_integer(task->run_ms) : json_null(), "error",
        shows_message ? json_printable(task->message) : json_null());

    if (caller->role == TOKEN_ADMIN)
        json_object_set_new(json, "host", json_integer(task->host_id));
    return json;
}

/* Files are never read for this: what the comparer found in them is stored. */
static bool find_difference(const struct view *view, struct pair pair,
                            struct difference *difference, struct error *err)
{
    const struct app *app = &view->manifest->app;
    struct output of_a[APP_MAX_OUTPUTS], of_b[APP_MAX_OUTPUTS];
    struct text a = {0}, b = {0};
    const bool ok = db_task_outputs(view->db, pair.first_id, &a, err) &&
                    db_task_outputs(view->db, pair.second_id, &b, err) &&
                    outputs_unpack(app, a.bytes, a.size, of_a, err) &&
                    outputs_unpack(app, b.bytes, b.size, of_b, err) &&
                    (agreement_of_reports(app, view->batch.tolerance, of_a, of_b, difference) !=
                         AGREEMENT_PENDING ||
                     db_comparison_get(view->db, pair, difference, err));

    text_free(&a);
    text_free(&b);
    return ok;
}

static bool add_disagreement(const struct view *view, struct pair pair, json_t *list,
                             struct error *err)
{
    struct difference difference = {0};
    const bool ok = find_difference(view, pair, &difference, err);

    difference.needed.given = difference.needed.relative > 0 || difference.needed.absolute > 0;
    if (ok && difference.text.size)
        json_array_append_new(list, json_pack("{s[II] so sb so?}", "tasks",
                                              (json_int_t)pair.first_id, (json_int_t)pair.second_id,
                                              "detail", json_printable(difference.text.bytes),
                                              "near", difference.is_near, "needed",
                                              tolerance_to_json(difference.needed)));
    text_free(&difference.text);
    return ok;
}

/* Of the reports that agreed, one stands for all. */
static bool add_disagreements(const struct view *view, const struct task_card *tasks, int count,
                              json_t *list, struct error *err)
{
    int64_t ids[UNIT_MAX_LIVE_TASKS];
    bool has_agreed = false;
    int found = 0;

    for (int i = 0; i < count && found < UNIT_MAX_LIVE_TASKS; i++) {
        const enum task_state state = tasks[i].state;

        if (state == TASK_REPORTED || state == TASK_DISAGREED ||
            (state == TASK_AGREED && !has_agreed))
            ids[found++] = tasks[i].id;
        has_agreed |= state == TASK_AGREED;
    }
    for (int first = 0; first < found; first++)
        for (int second = first + 1; second < found; second++)
            if (!add_disagreement(view, (struct pair){ids[first], ids[second]}, list, err))
                return false;
    return true;
}

/* Whoever saw an open unit's reports could copy one. Whoever saw its tasks would know whether a
 * friend holds the other, and whether it is being audited. A failed unit may be opened again. */
static bool add_tasks(const struct view *view, json_t *reply, struct error *err)
{
    const bool is_insider = access_is_insider(&view->request->caller, &view->batch),
               is_withheld = !is_insider && state_of(view) == UNIT_OPEN;
    int count = 0;

    json_object_update_new(
        reply, json_pack("{sb s[] s[]}", "withheld", is_withheld, "tasks", "disagreements"));
    if (is_withheld)
        return true;
    struct task_card *tasks = memory_new(BROWSE_MOST_TASKS, sizeof *tasks);
    const bool ok =
        db_task_cards(view->db, view->unit.id, tasks, &count, err) &&
        ((!is_insider && state_of(view) != UNIT_VALID) ||
         add_disagreements(view, tasks, count, json_object_get(reply, "disagreements"), err));

    for (int i = 0; ok && i < count; i++)
        json_array_append_new(json_object_get(reply, "tasks"), task_json(view, &tasks[i]));
    free(tasks);
    return ok;
}

static bool add_reason(const struct view *view, json_t *reply, struct error *err)
{
    const bool has_failed = view->unit.state == UNIT_FAILED;
    struct text reason = {0};
    const bool ok = !has_failed || db_unit_failure(view->db, view->unit.id, &reason, err);

    json_object_set_new(reply, "reason",
                        has_failed ? json_printable(text_string(&reason)) : json_null());
    text_free(&reason);
    return ok;
}

static bool show_unit(struct view *view, json_t *reply, struct error *err)
{
    int64_t number;

    if (!request_part_id(view->request, 1, &number, err))
        return false;
    if (number > view->batch.unit_count)
        return error_set(err, ERR_NOT_FOUND, "%s has no unit %" PRId64 ": it has %s",
                         view->batch.name, number, word_count(view->batch.unit_count, "unit").text);
    return describe_unit(view, number, reply, err) && add_reason(view, reply, err) &&
           add_tasks(view, reply, err);
}

static bool answer(struct request *request,
                   bool (*fill)(struct view *view, json_t *reply, struct error *err),
                   struct error *err)
{
    struct view view = {.request = request};

    if (!server_reader(request->server, &view.db, err))
        return false;
    json_t *reply = json_object();
    const bool ok = db_begin_reading(view.db, err) &&
                    api_find_batch(request, &view.db, &view.batch, &view.manifest, err) &&
                    fill(&view, reply, err);

    db_rollback(view.db);
    text_free(&view.unit.spec);
    if (ok)
        return reply_json(request, 200, reply);
    json_decref(reply);
    return false;
}

bool api_units(struct request *request, struct error *err)
{
    return answer(request, list_units, err);
}

bool api_unit(struct request *request, struct error *err)
{
    return answer(request, show_unit, err);
}
