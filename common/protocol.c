#include "common/protocol.h"

#include <math.h>
#include <stdlib.h>

static const char *const outcome_names[] = {"done", "errored", "returned", NULL};
static const char *const answer_names[] = {"accepted", "duplicate",  "unneeded",
                                           "unknown",  "needs_file", NULL};

int piece_most_rows(int input_count)
{
    return PIECE_MAX_ROWS / (1 + 3 * input_count);
}

/* Reads one item of a list into `item`. */
typedef bool item_reader(const json_t *json, struct arena *arena, void *item, struct error *err);

struct list_form {
    const char *key;
    size_t most, item_bytes;
    item_reader *read;
};

/* A missing list is an empty one. Returns NULL on an error. */
static void *read_list(const json_t *json, struct list_form form, struct arena *arena, int *count,
                       struct error *err)
{
    json_t *list = NULL, *item;
    size_t i;

    if (json_has(json, form.key) && !json_get_array(json, form.key, form.most, &list, err))
        return NULL;
    char *items = arena_new(arena, json_array_size(list), form.item_bytes);
    json_array_foreach(list, i, item) {
        if (!form.read(item, arena, items + i * form.item_bytes, err)) {
            error_record_prefix(err, "%s[%zu]", form.key, i);
            return NULL;
        }
    }
    *count = (int)json_array_size(list);
    return items;
}

static bool read_id(const json_t *json, struct arena *arena, void *item, struct error *err)
{
    (void)arena;
    *(int64_t *)item = json_integer_value(json);
    return json_integer_value(json) > 0 ||
           error_set(err, ERR_INVALID, "%s must be a positive integer", json_brief(json).text);
}

static bool read_hash(const json_t *json, struct arena *arena, void *item, struct error *err)
{
    (void)arena;
    return (json_is_string(json) && hash_parse(json_string_value(json), item)) ||
           error_set(err, ERR_INVALID, "%s must be a bundle's id", json_brief(json).text);
}

static json_t *ids_to_json(const int64_t *ids, int count)
{
    json_t *list = json_array();

    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_integer(ids[i]));
    return list;
}

static bool read_duration(const json_t *json, const char *key, int64_t *duration_ms,
                          struct error *err)
{
    return !json_has(json, key) ||
           json_get_integer(json, key, 0, DURATION_MAX_MS, duration_ms, err);
}

json_t *report_to_json(const struct report *report)
{
    if (report->outcome != OUTCOME_DONE)
        return json_pack("{sI ss so}", "task", (json_int_t)report->task, "outcome",
                         outcome_names[report->outcome], "message",
                         json_printable(report->message));
    return json_pack("{sI ss so sI sO}", "task", (json_int_t)report->task, "outcome",
                     outcome_names[report->outcome], "digest", json_from_hash(&report->digest),
                     "run_ms", (json_int_t)report->run_ms, "outputs", report->outputs);
}

bool report_from_json(const json_t *json, struct report *report, struct error *err)
{
    int outcome;

    *report = (struct report){0};
    if (!json_get_integer(json, "task", 1, ID_MAX, &report->task, err) ||
        !json_get_choice(json, "outcome", outcome_names, &outcome, err))
        return false;
    report->outcome = outcome;
    if (report->outcome != OUTCOME_DONE)
        return !json_has(json, "message") ||
               json_get_text(json, "message", report->message, sizeof report->message, err);
    return json_get_hash(json, "digest", &report->digest, err) &&
           read_duration(json, "run_ms", &report->run_ms, err) &&
           json_get_object(json, "outputs", SIZE_MAX, &report->outputs, err);
}

static bool read_report(const json_t *json, struct arena *arena, void *item, struct error *err)
{
    (void)arena;
    return report_from_json(json, item, err);
}

static json_t *device_request_to_json(const struct device_request *request)
{
    json_t *json = device_to_json(&request->device), *refused = json_array();

    for (int i = 0; i < request->refused_count; i++)
        json_array_append_new(refused, json_from_hash(&request->refused[i]));
    json_object_update_new(json,
                           json_pack("{sf si so}", "want_seconds", (double)request->want_ms / 1000,
                                     "want_tasks", request->want_tasks, "refused", refused));
    if (request->takes_run)
        json_object_set_new(json, "takes_run", json_true());
    return json;
}

static bool read_device_request(const json_t *json, struct arena *arena, void *item,
                                struct error *err)
{
    const struct list_form refused = {"refused", SYNC_MAX_REFUSED, sizeof(struct hash), read_hash};
    const json_t *want = json_object_get(json, "want_seconds");
    struct device_request *request = item;

    if (want && (!json_is_number(want) || json_number_value(want) < 0))
        return error_set(err, ERR_INVALID, "\"want_seconds\" must be a number, 0 or more");
    request->want_ms = (int64_t)ceil(fmin(json_number_value(want) * 1000, DURATION_MAX_MS));
    request->want_tasks = SYNC_MAX_LEASES;
    request->takes_run = json_is_true(json_object_get(json, "takes_run"));
    return device_from_json(json, &request->device, err) &&
           (!json_has(json, "want_tasks") ||
            json_get_int(json, "want_tasks", 0, INT32_MAX, &request->want_tasks, err)) &&
           (request->refused = read_list(json, refused, arena, &request->refused_count, err));
}

static bool read_log_piece(const json_t *json, struct arena *arena, void *item, struct error *err)
{
    return log_piece_from_json(json, arena, item, err);
}

json_t *sync_request_to_json(const struct sync_request *request)
{
    json_t *formats = json_array(), *devices = json_array(), *reports = json_array();
    json_t *logs = request->log_count ? json_array() : NULL;

    for (int format = 1; format < 32; format++)
        if (request->bundle_formats >> format & 1)
            json_array_append_new(formats, json_integer(format));
    for (int i = 0; i < request->device_count; i++)
        json_array_append_new(devices, device_request_to_json(&request->devices[i]));
    for (int i = 0; i < request->report_count; i++)
        json_array_append_new(reports, report_to_json(&request->reports[i]));
    for (int i = 0; i < request->log_count; i++)
        json_array_append_new(logs, log_piece_to_json(&request->logs[i]));
    return json_pack("{sI ss so sb so so so so*}", "number", (json_int_t)request->number, "version",
                     request->version, "bundle_formats", formats, "programs",
                     (int)(request->bundle_formats & FORMATS_PROGRAMS), "devices", devices,
                     "reports", reports, "held", ids_to_json(request->held, request->held_count),
                     "logs", logs);
}

static int order_ids(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static bool check_devices_differ(const struct sync_request *request, struct error *err)
{
    for (int i = 0; i < request->device_count; i++)
        for (int k = 0; k < i; k++)
            if (text_equal(request->devices[i].device.id, request->devices[k].device.id))
                return error_set(err, ERR_INVALID, "devices[%d] has the id of devices[%d]", i, k);
    return true;
}

bool sync_request_from_json(const json_t *json, struct sync_request *request, struct error *err)
{
    const struct list_form formats = {"bundle_formats", 256, sizeof(int64_t), read_id};
    const struct list_form devices = {"devices", HOST_MAX_DEVICES, sizeof(struct device_request),
                                      read_device_request};
    const struct list_form reports = {"reports", SYNC_MAX_REPORTS, sizeof(struct report),
                                      read_report};
    const struct list_form held = {"held", SYNC_MAX_HELD, sizeof(int64_t), read_id};
    const struct list_form logs = {"logs", HOST_MAX_DEVICES, sizeof(struct log_piece),
                                   read_log_piece};
    struct arena *arena = &request->arena;
    const int64_t *format_list;
    int format_count;

    *request = (struct sync_request){0};
    text_copy_printable(request->version, sizeof request->version, json_string_at(json, "version"));
    if (!json_get_integer(json, "number", 1, ID_MAX, &request->number, err) ||
        !(format_list = read_list(json, formats, arena, &format_count, err)) ||
        !(request->devices = read_list(json, devices, arena, &request->device_count, err)) ||
        !(request->reports = read_list(json, reports, arena, &request->report_count, err)) ||
        !(request->logs = read_list(json, logs, arena, &request->log_count, err)) ||
        !(request->held = read_list(json, held, arena, &request->held_count, err)))
        return false;
    for (int i = 0; i < format_count; i++)
        request->bundle_formats |= format_list[i] < 32 ? 1U << format_list[i] : 0;
    if (json_is_true(json_object_get(json, "programs")))
        request->bundle_formats |= FORMATS_PROGRAMS;
    qsort(request->held, (size_t)request->held_count, sizeof *request->held, order_ids);
    return check_devices_differ(request, err);
}

bool sync_request_holds(const struct sync_request *request, int64_t task)
{
    return request->held_count &&
           bsearch(&task, request->held, (size_t)request->held_count, sizeof task, order_ids);
}

static bool read_lease(const json_t *json, struct arena *arena, void *item, struct error *err)
{
    struct lease *lease = item;

    (void)arena;
    lease->values = (json_t *)json;
    lease->batch = json_string_at(json, "batch");
    lease->is_run = json_is_true(json_object_get(json, "run"));
    lease->unit_number = json_integer_at(json, "unit");
    return json_get_integer(json, "task", 1, ID_MAX, &lease->task, err) &&
           json_get_string(json, "device", &lease->device, err) &&
           json_get_hash(json, "bundle", &lease->bundle, err) &&
           read_duration(json, "estimate_ms", &lease->estimate_ms, err);
}

static bool read_answer(const json_t *json, struct arena *arena, void *item, struct error *err)
{
    const int found = names_find(answer_names, json_string_at(json, "answer"));
    struct report_answer *answer = item;

    (void)arena;
    /* An answer from a later version is final, so that no report is sent for ever. */
    answer->answer = found < 0 ? ANSWER_UNKNOWN : found;
    answer->detail = json_string_value(json_object_get(json, "detail"));
    return json_get_integer(json, "task", 1, ID_MAX, &answer->task, err);
}

static void add_integer(struct text *text, const char *before, int64_t integer)
{
    text_add_string(text, before);
    text_add_integer(text, integer);
}

static void add_string(struct text *text, const char *before, const char *string)
{
    json_t *json = json_printable(string);

    text_add_string(text, before);
    json_add_text(text, json);
    json_decref(json);
}

static bool share_a_heading(const struct lease *a, const struct lease *b)
{
    return text_equal(a->device, b->device) && text_equal(a->batch, b->batch) &&
           hash_equal(&a->bundle, &b->bundle);
}

static void add_leases(struct text *text, const struct lease *leases, int count)
{
    struct text heading = {0};

    for (int i = 0; i < count; i++) {
        if (i == 0 || !share_a_heading(&leases[i], &leases[i - 1])) {
            text_clear(&heading);
            add_string(&heading, ",\"device\":", leases[i].device);
            add_string(&heading, ",\"batch\":", leases[i].batch);
            add_string(&heading, ",\"bundle\":", hash_format(&leases[i].bundle).text);
        }
        add_integer(text, i ? ",{\"task\":" : "{\"task\":", leases[i].task);
        text_add(text, heading.bytes, heading.size);
        add_integer(text, ",\"unit\":", leases[i].unit_number);
        add_integer(text, ",\"estimate_ms\":", leases[i].estimate_ms);
        if (leases[i].is_run)
            text_add_string(text, ",\"run\":true");
        /* The spec's members, and its closing brace. */
        text_add_string(text, ",");
        text_add_string(text, leases[i].spec + 1);
    }
    text_free(&heading);
}

static void add_answers(struct text *text, const struct report_answer *answers, int count)
{
    for (int i = 0; i < count; i++) {
        add_integer(text, i ? ",{\"task\":" : "{\"task\":", answers[i].task);
        text_add_string(text, ",\"answer\":\"");
        text_add_string(text, answer_names[answers[i].answer]);
        text_add_string(text, "\"");
        if (answers[i].detail)
            add_string(text, ",\"detail\":", answers[i].detail);
        text_add_string(text, "}");
    }
}

static void add_standing(struct text *text, const struct sync_reply *reply)
{
    if (reply->account_id)
        add_integer(text, ",\"account_id\":", reply->account_id);
    if (reply->has_credit && isfinite(reply->credit)) {
        json_t *credit = json_real(reply->credit);

        text_add_string(text, ",\"credit\":");
        json_add_text(text, credit);
        json_decref(credit);
    }
    if (reply->notice[0])
        add_string(text, ",\"notice\":", reply->notice);
}

/* Stored specs go in as they are: parsing each only to print it again costs a tenth of the server's
 * time. Jansson still prints every string that came from outside. */
void sync_reply_add_text(struct text *text, const struct sync_reply *reply)
{
    add_integer(text, "{\"last_number\":", reply->last_number);
    add_integer(text, ",\"generation\":", reply->generation);
    add_integer(text, ",\"renew_ms\":", reply->renew_ms);
    text_add_string(text, reply->more ? ",\"more\":true" : ",\"more\":false");
    if (reply->trust_serial)
        add_integer(text, ",\"trust_serial\":", reply->trust_serial);
    add_standing(text, reply);
    text_add_string(text, ",\"answers\":[");
    add_answers(text, reply->answers, reply->answer_count);
    text_add_string(text, "],\"tasks\":[");
    add_leases(text, reply->leases, reply->lease_count);
    text_add_string(text, "],\"cancelled\":[");
    for (int i = 0; i < reply->cancelled_count; i++)
        add_integer(text, i ? "," : "", reply->cancelled[i]);
    text_add_string(text, "]}\n");
}

bool sync_reply_from_json(const json_t *json, struct sync_reply *reply, struct error *err)
{
    const struct list_form answers = {"answers", SYNC_MAX_REPORTS, sizeof(struct report_answer),
                                      read_answer};
    const struct list_form leases = {"tasks", SYNC_MAX_LEASES, sizeof(struct lease), read_lease};
    const struct list_form cancelled = {"cancelled", SYNC_MAX_HELD, sizeof(int64_t), read_id};
    struct arena *arena = &reply->arena;

    *reply = (struct sync_reply){.more = json_is_true(json_object_get(json, "more"))};
    reply->trust_serial = json_integer_at(json, "trust_serial");
    reply->account_id = json_integer_at(json, "account_id");
    reply->has_credit = json_is_number(json_object_get(json, "credit"));
    reply->credit = json_number_value(json_object_get(json, "credit"));
    text_copy_printable(reply->notice, sizeof reply->notice, json_string_at(json, "notice"));
    return json_get_integer(json, "last_number", 0, ID_MAX, &reply->last_number, err) &&
           json_get_integer(json, "generation", 0, ID_MAX, &reply->generation, err) &&
           json_get_integer(json, "renew_ms", 0, DURATION_MAX_MS, &reply->renew_ms, err) &&
           (reply->answers = read_list(json, answers, arena, &reply->answer_count, err)) &&
           (reply->leases = read_list(json, leases, arena, &reply->lease_count, err)) &&
           (reply->cancelled = read_list(json, cancelled, arena, &reply->cancelled_count, err));
}

void sync_reply_free(struct sync_reply *reply)
{
    arena_free(&reply->arena);
}
