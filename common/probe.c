#include "common/probe.h"

static json_t *list_to_json(const int64_t numbers[APP_MAX_STEPS])
{
    json_t *list = json_array();

    for (int i = 0; i < APP_MAX_STEPS; i++)
        json_array_append_new(list, json_integer(numbers[i]));
    return list;
}

static void read_list(const json_t *json, const char *key, int64_t numbers[APP_MAX_STEPS])
{
    const json_t *list = json_object_get(json, key);

    for (size_t i = 0; i < APP_MAX_STEPS; i++)
        numbers[i] = GREATER(json_integer_value(json_array_get(list, i)), 0);
}

static bool is_set(const json_t *json, const char *key)
{
    return json_is_true(json_object_get(json, key));
}

json_t *probe_orders_to_json(const struct probe_orders *orders)
{
    return json_pack("{so sb sb sb sb sb sI sb so}", "lengths", list_to_json(orders->lengths),
                     "ragged", orders->is_ragged, "backwards", orders->is_backwards, "times_each",
                     orders->times_each, "watches_inputs", orders->watches_inputs, "awaits_company",
                     orders->awaits_company, "poisoned", (json_int_t)orders->poisoned, "stops",
                     orders->stops, "stops_made", list_to_json(orders->stops_made));
}

void probe_orders_read(const json_t *json, struct probe_orders *orders)
{
    read_list(json, "lengths", orders->lengths);
    orders->is_ragged = is_set(json, "ragged");
    orders->is_backwards = is_set(json, "backwards");
    orders->times_each = is_set(json, "times_each");
    orders->watches_inputs = is_set(json, "watches_inputs");
    orders->awaits_company = is_set(json, "awaits_company");
    orders->poisoned = (uint64_t)json_integer_at(json, "poisoned");
    orders->stops = is_set(json, "stops");
    read_list(json, "stops_made", orders->stops_made);
}

json_t *probe_report_to_json(const struct probe_report *report)
{
    return json_pack("{so so sI sI sb sb si}", "lengths", list_to_json(report->lengths),
                     "longest_us", list_to_json(report->longest_us), "written",
                     (json_int_t)report->written, "poisoned", (json_int_t)report->poisoned, "cut",
                     report->has_cut, "resumed", report->has_resumed, "stop", report->stop);
}

void probe_report_read(const json_t *json, struct probe_report *report)
{
    const int64_t stop = json_integer_at(json, "stop");

    read_list(json, "lengths", report->lengths);
    read_list(json, "longest_us", report->longest_us);
    report->written = (uint64_t)json_integer_at(json, "written");
    report->poisoned = (uint64_t)json_integer_at(json, "poisoned");
    report->has_cut = is_set(json, "cut");
    report->has_resumed = is_set(json, "resumed");
    report->stop = stop >= 0 && stop < APP_MAX_STEPS ? (int)stop : 0;
}
