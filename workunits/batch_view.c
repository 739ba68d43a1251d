#include "workunits/batch_view.h"

#include <inttypes.h>

#include "common/clock.h"

#define POLL_LEAST_MS 20
#define POLL_LONGEST_MS 2000

static bool ask(struct batch_view *view, json_t **json, struct error *err)
{
    return http_get(view->session.http, word_printf("/batches/%s", view->name).text, json, err);
}

static bool ask_through_outage(struct batch_view *view, json_t **json, struct error *err)
{
    for (int failures = 0; !ask(view, json, err);) {
        progress_clear(&view->bar);
        if (!session_retries(&view->session, &failures, err))
            return false;
    }
    return true;
}

/* The name may have passed to another batch since. */
static bool check_same_batch(const struct batch_view *view, const json_t *now, struct error *err)
{
    return text_equal(json_string_at(view->json, "submitted"), json_string_at(now, "submitted")) ||
           error_set(err, ERR_GONE, "%s has been deleted, and another batch has its name",
                     view->name);
}

static void take(struct batch_view *view, json_t *json)
{
    const json_t *units = json_object_get(json, "units");

    json_decref(view->json);
    view->json = json;
    view->total = json_integer_at(units, "total");
    view->valid = json_integer_at(units, "valid");
    view->failed = json_integer_at(units, "failed");
}

bool batch_view_open(const struct arguments *arguments, const char *name, struct batch_view *view,
                     struct error *err)
{
    json_t *json;

    view->name = name;
    if (!session_check_name("a batch", name, err) ||
        !session_open(arguments, &view->session, err) || !ask(view, &json, err))
        return false;
    take(view, json);
    return true;
}

void batch_view_close(struct batch_view *view)
{
    progress_clear(&view->bar);
    json_decref(view->json);
    session_close(&view->session);
}

bool batch_view_refresh(struct batch_view *view, struct error *err)
{
    json_t *json;

    if (!ask_through_outage(view, &json, err))
        return false;
    const bool ok = check_same_batch(view, json, err);
    take(view, json);
    return ok;
}

bool batch_view_is(const struct batch_view *view, const char *state)
{
    return text_equal(json_string_at(view->json, "state"), state);
}

static bool has_old_server(const struct batch_view *view)
{
    return !json_has(view->json, "units_per_second");
}

bool batch_view_check_server(const struct batch_view *view, const char *what, struct error *err)
{
    return !has_old_server(view) ||
           error_set(err, ERR_INVALID, "%s needs a newer lull-server than %s runs", what,
                     view->session.link.url.text);
}

bool batch_view_may_change(const struct batch_view *view)
{
    return batch_view_is(view, "running") || batch_view_is(view, "paused") ||
           json_is_true(json_object_get(view->json, "rechecking"));
}

static const char *waiting_detail(const struct batch_view *view)
{
    return json_string_at(json_object_get(view->json, "waiting"), "detail");
}

void batch_view_show_progress(struct batch_view *view)
{
    struct text note = {0};

    if (view->failed)
        text_printf(&note, "%" PRId64 " failed", view->failed);
    if (waiting_detail(view)[0])
        text_add_item(&note, waiting_detail(view));
    progress_update(
        &view->bar,
        (struct progress_state){(double)(view->valid + view->failed), (double)view->total, "unit",
                                json_number_value(json_object_get(view->json, "units_per_second")),
                                text_string(&note)});
    text_free(&note);
}

/* Asks often at first, so that a quick batch is seen at once, and seldom later. */
bool batch_view_await(struct batch_view *view, struct error *err)
{
    const int64_t began_ms = clock_monotonic_ms();
    bool ok = true;

    view->session.is_patient = true;
    while (ok && batch_view_may_change(view)) {
        batch_view_show_progress(view);
        clock_sleep_ms(
            LESSER(POLL_LEAST_MS + (clock_monotonic_ms() - began_ms) / 50, POLL_LONGEST_MS));
        ok = batch_view_refresh(view, err);
    }
    progress_end(&view->bar);
    return ok;
}

bool batch_view_check_none_withdrawn(struct batch_view *view, struct error *err)
{
    json_t *now = NULL;
    const bool ok =
        ask_through_outage(view, &now, err) && check_same_batch(view, now, err) &&
        (json_integer_at(now, "withdrawn") == json_integer_at(view->json, "withdrawn") ||
         error_set(err, ERR_BUSY,
                   "results of %s were withdrawn while they were fetched: fetch them again, with "
                   "--wait",
                   view->name));

    json_decref(now);
    return ok;
}

bool batch_view_check_complete(const struct batch_view *view, struct error *err)
{
    if (view->valid == view->total)
        return true;
    error_record(err, ERR_BUSY, "%s is incomplete: %" PRId64 " of %s valid, %" PRId64 " failed",
                 view->name, view->valid, word_count(view->total, "unit").text, view->failed);
    if (batch_view_is(view, "held"))
        error_append(err, "; %s", waiting_detail(view));
    else if (batch_view_is(view, "cancelled"))
        error_append(err, "; it was cancelled");
    else if (view->valid + view->failed < view->total)
        error_append(err, "; --wait waits for the rest");
    return false;
}

bool batch_view_fetch_bundle_text(struct batch_view *view, const char *file, int64_t limit_bytes,
                                  struct text *text, struct error *err)
{
    const struct path path =
        has_old_server(view)
            ? path_printf("/bundles/%s/%s", json_string_at(view->json, "bundle"), file)
            : path_printf("/batches/%s/bundle/%s", view->name, file);
    int failures = 0;
    bool ok;

    do {
        text_clear(text);
        ok = http_fetch(view->session.http, (struct http_call){.path = path.text}, limit_bytes,
                        text, err);
    } while (!ok && session_retries(&view->session, &failures, err));
    return ok;
}

bool batch_view_fetch_manifest(struct batch_view *view, struct text *text,
                               struct manifest **manifest, struct error *err)
{
    struct hash id;

    if (!json_get_hash(view->json, "bundle", &id, err) ||
        !batch_view_fetch_bundle_text(view, MANIFEST_FILE, MANIFEST_MAX_BYTES, text, err))
        return false;
    const struct hash found = hash_bytes(text_string(text), text->size);
    return (hash_equal(&found, &id) ||
            error_set(err, ERR_UNTRUSTED, "the server sent a manifest that is not that of %s",
                      view->name)) &&
           manifest_parse(text, manifest, err);
}
