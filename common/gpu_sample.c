#include "common/gpu_sample.h"

static json_t *shares_to_json(const struct gpu_share *shares, int count)
{
    json_t *list = json_array();

    for (int i = 0; i < count; i++)
        json_array_append_new(
            list, json_pack("[II]", (json_int_t)shares[i].pid, (json_int_t)shares[i].amount));
    return list;
}

static int shares_from_json(const json_t *list, struct gpu_share shares[GPU_MOST_PROCESSES])
{
    const size_t count = LESSER(json_array_size(list), GPU_MOST_PROCESSES);

    for (size_t i = 0; i < count; i++) {
        const json_t *pair = json_array_get(list, i);

        shares[i] = (struct gpu_share){json_integer_value(json_array_get(pair, 0)),
                                       json_integer_value(json_array_get(pair, 1))};
    }
    return (int)count;
}

json_t *gpu_sample_to_json(const struct gpu_sample *sample)
{
    return json_pack("{ss so sb sb so si si si si sI}", "version", LULL_VERSION, "processes",
                     shares_to_json(sample->processes, sample->process_count), "has_new_gauges",
                     sample->has_new_gauges, "has_loads", sample->has_loads, "loads",
                     shares_to_json(sample->loads, sample->load_count), "busy",
                     sample->busy_percent, "video", sample->video_percent, "celsius",
                     sample->celsius, "watts", sample->watts, "free",
                     (json_int_t)sample->free_bytes);
}

void gpu_sample_from_json(const json_t *json, struct gpu_sample *sample)
{
    sample->process_count = shares_from_json(json_object_get(json, "processes"), sample->processes);
    sample->has_new_gauges = json_is_true(json_object_get(json, "has_new_gauges"));
    sample->has_loads = json_is_true(json_object_get(json, "has_loads"));
    sample->load_count = shares_from_json(json_object_get(json, "loads"), sample->loads);
    sample->busy_percent = (int)json_integer_at(json, "busy");
    sample->video_percent = (int)json_integer_at(json, "video");
    sample->celsius = (int)json_integer_at(json, "celsius");
    sample->watts = (int)json_integer_at(json, "watts");
    sample->free_bytes = json_integer_at(json, "free");
}
