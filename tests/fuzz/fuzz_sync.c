/* The messages of a sync, both ways, with the units and outputs that they carry, for the sample. */
#include <stdlib.h>
#include <string.h>

#include "common/protocol.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/sample.h"

static bool is_duration(int64_t duration_ms)
{
    return duration_ms >= 0 && duration_ms <= DURATION_MAX_MS;
}

static bool is_id(int64_t id)
{
    return id >= 1 && id <= ID_MAX;
}

static void check_device(const struct device_request *request, const struct device_request *again)
{
    const struct device *device = &request->device;

    REQUIRE(fuzz_is_printable(device->id) && fuzz_is_printable(device->model) &&
            fuzz_is_printable(device->machine));
    REQUIRE(device->memory_bytes >= 0 && device->arch >= 0 && device->driver >= 0);
    REQUIRE(is_duration(request->want_ms) && request->want_tasks >= 0 &&
            request->refused_count <= SYNC_MAX_REFUSED);
    REQUIRE(text_equal(again->device.id, device->id) && again->device.kind == device->kind &&
            text_equal(again->device.model, device->model) &&
            text_equal(again->device.machine, device->machine) &&
            again->device.memory_bytes == device->memory_bytes &&
            again->device.arch == device->arch && again->device.driver == device->driver);
    /* It travels in seconds, and is rounded up. */
    REQUIRE(again->want_ms == request->want_ms || again->want_ms == request->want_ms + 1);
    REQUIRE(again->want_tasks == request->want_tasks &&
            again->refused_count == request->refused_count &&
            memcmp(again->refused, request->refused,
                   request->refused_count * sizeof(struct hash)) == 0);
}

static void check_report(const struct report *report, const struct report *again)
{
    static struct unit units[2];
    const struct app *app = &sample_manifest()->app;

    if (!units[0].memory_bytes) {
        units[0] = sample_unit(2);
        units[1] = sample_unit(513); /* with too much output to travel in a report */
    }
    REQUIRE(is_id(report->task) && is_duration(report->run_ms) &&
            fuzz_is_printable(report->message));
    REQUIRE(again->task == report->task && again->outcome == report->outcome &&
            again->run_ms == report->run_ms && hash_equal(&again->digest, &report->digest) &&
            text_equal(again->message, report->message));
    if (report->outcome != OUTCOME_DONE)
        return;
    REQUIRE(json_equal(again->outputs, report->outputs));
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        struct text packed = {0};
        struct error err = {0};

        if (fuzz_outcome(outputs_from_json(app, &units[i], report->outputs, &packed, &err), &err))
            check_outputs(app, &units[i], &packed);
        text_free(&packed);
    }
}

static void check_request(const struct sync_request *request)
{
    json_t *written = sync_request_to_json(request), *json;
    struct sync_request again;
    struct text text = {0};
    struct error err;

    REQUIRE(written && is_id(request->number) && fuzz_is_printable(request->version));
    REQUIRE(request->device_count <= HOST_MAX_DEVICES && request->held_count <= SYNC_MAX_HELD &&
            request->report_count <= SYNC_MAX_REPORTS);
    json_add_text(&text, written);
    REQUIRE_OK(json_parse(text.bytes, text.size, &json, &err), err);
    REQUIRE_OK(sync_request_from_json(json, &again, &err), err);
    REQUIRE(again.number == request->number && text_equal(again.version, request->version) &&
            again.bundle_formats == request->bundle_formats &&
            again.device_count == request->device_count &&
            again.report_count == request->report_count && again.held_count == request->held_count);
    for (int i = 0; i < request->device_count; i++)
        check_device(&request->devices[i], &again.devices[i]);
    for (int i = 0; i < request->report_count; i++)
        check_report(&request->reports[i], &again.reports[i]);
    for (int i = 0; i < request->held_count; i++)
        REQUIRE(request->held[i] > 0 && sync_request_holds(&again, request->held[i]));
    arena_free(&again.arena);
    json_decref(json);
    json_decref(written);
    text_free(&text);
}

/* Into an arena, as the server does. */
static bool read_request(struct input input)
{
    struct sync_request request = {0};
    struct arena arena = {0};
    struct error err = {0};
    json_t *json;
    const bool ok =
        fuzz_outcome(json_parse_into(&arena, (const char *)input.bytes, input.size, &json, &err) &&
                         sync_request_from_json(json, &request, &err),
                     &err);

    if (ok)
        check_request(&request);
    arena_free(&request.arena);
    arena_free(&arena);
    return ok;
}

/* The lease's values as the server would have stored them. */
static const char *spec_of(const struct lease *lease, struct arena *arena)
{
    const struct app *app = &sample_manifest()->app;
    struct text text = {0};
    struct error err = {0};
    struct unit unit;

    if (!fuzz_outcome(unit_read(app, lease->values, &unit, &err), &err))
        return "{\"params\":{}}";
    check_unit(app, &unit);
    unit_add_text(&text, app, &unit);
    const char *spec = arena_string(arena, text.bytes);
    text_free(&text);
    return spec;
}

/* What has been written once is written the same ever after. */
static void rewrite_reply(struct sync_reply *reply, struct text *text)
{
    REQUIRE(reply->last_number >= 0 && reply->generation >= 0 && is_duration(reply->renew_ms));
    REQUIRE(reply->lease_count <= SYNC_MAX_LEASES && reply->answer_count <= SYNC_MAX_REPORTS &&
            reply->cancelled_count <= SYNC_MAX_HELD);
    REQUIRE(fuzz_is_printable(reply->notice));
    for (int i = 0; i < reply->answer_count; i++)
        REQUIRE(is_id(reply->answers[i].task) && reply->answers[i].answer <= ANSWER_NEEDS_FILE);
    for (struct lease *lease = reply->leases; lease < reply->leases + reply->lease_count; lease++) {
        REQUIRE(is_id(lease->task) && is_duration(lease->estimate_ms));
        lease->spec = spec_of(lease, &reply->arena);
    }
    sync_reply_add_text(text, reply);
}

static void check_reply(struct sync_reply *reply)
{
    struct text first = {0}, second = {0};
    struct sync_reply again;
    struct error err;
    json_t *json;

    rewrite_reply(reply, &first);
    REQUIRE_OK(json_parse(first.bytes, first.size, &json, &err), err);
    REQUIRE_OK(sync_reply_from_json(json, &again, &err), err);
    REQUIRE(again.lease_count == reply->lease_count && again.answer_count == reply->answer_count &&
            again.cancelled_count == reply->cancelled_count);
    rewrite_reply(&again, &second);
    REQUIRE(text_equal(first.bytes, second.bytes));
    sync_reply_free(&again);
    json_decref(json);
    text_free(&first);
    text_free(&second);
}

static bool read_reply(struct input input)
{
    json_t *json = input_json(input);
    struct sync_reply reply = {0};
    struct error err = {0};
    const bool ok = json && fuzz_outcome(sync_reply_from_json(json, &reply, &err), &err);

    if (ok)
        check_reply(&reply);
    sync_reply_free(&reply);
    json_decref(json);
    return ok;
}

/* {"columns", "row"}, as a submission has them. */
static bool read_row(struct input input)
{
    const struct app *app = &sample_manifest()->app;
    json_t *json = input_json(input);
    struct unit_columns columns;
    struct error err = {0};
    struct unit unit;
    const bool ok =
        fuzz_outcome(unit_columns_read(app, json_object_get(json, "columns"), &columns, &err) &&
                         unit_read_row(app, &columns, json_object_get(json, "row"), &unit, &err),
                     &err);

    if (ok)
        check_unit(app, &unit);
    json_decref(json);
    return ok;
}

/* Outputs as the database holds them. */
static bool unpack_outputs(struct input input)
{
    const struct app *app = &sample_manifest()->app;
    struct output outputs[APP_MAX_OUTPUTS];
    struct text packed = {0};
    struct error err = {0};

    if (!fuzz_outcome(outputs_unpack(app, input.bytes, input.size, outputs, &err), &err))
        return false;
    for (int i = 0; i < app->output_count; i++) {
        REQUIRE(output_file_ref(&outputs[i]).size_bytes >= 0);
        outputs_pack(&packed, &outputs[i]);
    }
    REQUIRE(packed.size <= input.size &&
            memcmp(text_string(&packed), input.bytes, packed.size) == 0);
    json_decref(outputs_result_json(app, outputs));
    text_free(&packed);
    return true;
}

bool fuzz_one(struct input input)
{
    static const struct choice choices[] = {
        {'q', read_request}, {'r', read_reply}, {'u', read_row}, {'o', unpack_outputs}};

    return input_choose(input, choices, COUNT_OF(choices));
}
