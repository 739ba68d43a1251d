/* `lull run`: a program becomes a bundle of the app "run", and then a batch of one unit, which is
 * deleted once it has been shown. Its arguments are in the manifest, and so are signed too. */
#include <inttypes.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/log.h"
#include "common/protocol.h"
#include "common/thread.h"
#include "workunits/bundle.h"
#include "workunits/commands.h"
#include "workunits/publish.h"
#include "workunits/run_watch.h"

#define CALL_LIMIT_MS 10000
#define INTERRUPTED_STATUS 130

struct run {
    struct session session;
    struct run_order order;
    struct bundle bundle;
    const char *on;
    json_t *target; /* the server's answer to that name */
    struct word batch;

    pthread_mutex_t lock; /* held to make or to remove the batch, and to free the rest */
    bool is_submitted, is_finished;
};

static bool post(struct http *http, const char *path, json_t *body, json_t **reply,
                 struct error *err)
{
    json_t *unused = NULL;
    const bool ok =
        http_fetch_json(http, (struct http_call){"POST", path, body, .limit_ms = CALL_LIMIT_MS},
                        reply ? reply : &unused, err);

    json_decref(unused);
    json_decref(body);
    return ok;
}

/* One that is done cannot be cancelled, and need not be. */
static void remove_batch(struct run *run, struct http *http, bool is_done)
{
    const char *name = run->batch.text;
    struct error err;

    if (!run->is_submitted)
        return;
    run->is_submitted = false;
    if (!is_done &&
        !post(http, word_printf("/batches/%s/cancel", name).text, json_object(), NULL, &err) &&
        err.code != ERR_CONFLICT) {
        if (err.code != ERR_NOT_FOUND)
            log_line("lull: %s. The run may go on: \"lull batch cancel %s\" stops it.", err.message,
                     name);
        return;
    }
    /* If this fails, the server deletes it later. */
    post(http, word_printf("/batches/%s/delete", name).text, json_object(), NULL, &err);
}

/* It has a connection of its own, and ends the process, since the other thread may be waiting for
 * the server, or for whoever reads its output. */
static void *cancel_on_signal(void *context)
{
    struct run *run = context;

    thread_await_stop_signal();
    pthread_mutex_lock(&run->lock);
    if (!run->is_finished) {
        remove_batch(run, session_connect(&run->session), false);
        folder_remove(run->bundle.folder.text);
        if (run->order.scratch.text[0])
            folder_remove(run->order.scratch.text);
    }
    _exit(INTERRUPTED_STATUS);
}

static bool find_target(struct run *run, struct error *err)
{
    if (post(run->session.http, "/targets", json_pack("{so}", "on", json_printable(run->on)),
             &run->target, err))
        return true;
    if (err->code == ERR_NOT_FOUND && strstr(err->message, "/targets"))
        error_record(err, ERR_INVALID, "the server is older than this lull: upgrade lull-server");
    return false;
}

static bool check_devices(const struct run *run, struct error *err)
{
    struct text needed = {0}, offered = {0};
    struct device device;
    bool any_suits = false;
    json_t *json;
    size_t i;

    json_array_foreach(json_object_get(run->target, "devices"), i, json) {
        if (!device_from_json(json, &device, err))
            continue;
        any_suits |= manifest_has_code_for(run->bundle.manifest, &device);
        text_add_item(&offered,
                      device.kind != DEVICE_CUDA
                          ? word_printf("a CPU (%.20s)", device.machine).text
                          : word_printf("%.50s (%d.%d, CUDA %.10s)", device.model, device.arch / 10,
                                        device.arch % 10, device_driver_name(device.driver).text)
                                .text);
    }
    manifest_describe_devices(run->bundle.manifest, &needed);
    if (!any_suits)
        error_record(err, ERR_CONFLICT, "it needs %s, but %s offers only %s", text_string(&needed),
                     run->on, text_string(&offered));
    text_free(&needed);
    text_free(&offered);
    return any_suits;
}

static bool choose_key(const struct arguments *arguments, const char **key, struct error *err)
{
    *key = flag_given(arguments, "key") ? flag_value(arguments, "key") : getenv("LULL_KEY");
    return (*key && (*key)[0]) ||
           error_set(err, ERR_USAGE,
                     "hosts run only what is signed: give --key or LULL_KEY, with the root key or "
                     "a publisher's that is allowed the app \"" PROGRAM_RUN_APP "\"");
}

static bool prepare(const struct arguments *arguments, struct run *run, struct error *err)
{
    const char *key;

    return flag_required(arguments, "on", &run->on, err) &&
           run_order_read(arguments, &run->order, err) &&
           session_open(arguments, &run->session, err) && find_target(run, err) &&
           choose_key(arguments, &key, err) &&
           run_order_compile(arguments, json_object_get(run->target, "devices"), &run->order,
                             err) &&
           bundle_build_program(NULL, run->order.app, &run->bundle, err) &&
           check_devices(run, err) && bundle_sign(&run->bundle, key, err);
}

static bool send_inputs(struct run *run, json_t *inputs, struct error *err)
{
    for (int i = 0; i < run->order.input_count; i++) {
        const struct run_file *input = &run->order.inputs[i];
        struct file_ref ref;
        int fd = -1;
        const bool ok = file_open(input->path, &fd, NULL, err) && hash_file(fd, &ref, err);

        file_close(&fd);
        if (!ok || !session_upload(&run->session, input->path, &ref, err))
            return false;
        json_object_set_new(inputs, input->name.text, json_from_file_ref(&ref));
    }
    return true;
}

static bool open_batch(struct run *run, int64_t id, struct error *err)
{
    json_t *batch = NULL;

    pthread_mutex_lock(&run->lock);
    run->is_submitted = true;
    bool ok = post(run->session.http, word_printf("/submissions/%" PRId64 "/open", id).text,
                   json_pack("{si}", "units", 1), &batch, err);
    pthread_mutex_unlock(&run->lock);
    const char *obstacle = json_string_at(json_object_get(batch, "waiting"), "detail");
    if (obstacle[0])
        ok = error_set(err, ERR_CONFLICT, "%s cannot run it: %s", run->on, obstacle);
    json_decref(batch);
    return ok;
}

static bool submit(struct run *run, struct error *err)
{
    struct http *http = run->session.http;
    json_t *inputs = json_object(), *published = NULL, *reply = NULL;
    int64_t id;
    const bool ok =
        publish_bundle(&run->session, &run->bundle, &published, err) &&
        post(http, "/submissions",
             json_pack("{ss so si s[s] sI}", "name", run->batch.text, "bundle",
                       json_from_hash(&run->bundle.manifest->id), "quorum", 1, "only",
                       json_string_at(run->target, "account"), "host",
                       (json_int_t)json_integer_at(run->target, "host")),
             &reply, err) &&
        json_get_integer(reply, "submission", 1, ID_MAX, &id, err) &&
        send_inputs(run, inputs, err) &&
        post(http, word_printf("/submissions/%" PRId64 "/units", id).text,
             json_pack("{si s[{sO}]}", "first", 1, "units", "inputs", inputs), NULL, err) &&
        open_batch(run, id, err);

    json_decref(inputs);
    json_decref(published);
    json_decref(reply);
    return ok;
}

static bool run_remotely(const struct arguments *arguments, struct error *err)
{
    /* Static, since the thread that waits for signals outlasts this. */
    static struct run run = {.lock = PTHREAD_MUTEX_INITIALIZER};
    bool ok = prepare(arguments, &run, err);
    struct run_ending ending = {0};

    run.batch = word_printf("run-%08x%08x", randombytes_random(), randombytes_random());
    if (ok) {
        thread_hold_stop_signals();
        pthread_detach(thread_start(cancel_on_signal, &run));
    }
    ok = ok && submit(&run, err) &&
         run_watch(&run.session, run.batch.text, run.on, &run.order, &ending, err);
    ok |= ending.is_unread;
    pthread_mutex_lock(&run.lock);
    if (!ok && ending.has_result)
        error_append(err, ". \"lull results %s --out DIR\" fetches what it made", run.batch.text);
    else
        remove_batch(&run, run.session.http, ending.has_result);
    run.is_finished = true;
    pthread_mutex_unlock(&run.lock);
    json_decref(run.target);
    bundle_close(&run.bundle);
    run_order_free(&run.order);
    session_close(&run.session);
    command_set_status(ending.exit_status);
    if (ending.is_unread)
        command_end_by_signal(SIGPIPE);
    return ok;
}

static const struct flag flags[] = {
    {"on", "HOST_OR_ACCOUNT", "where to run it; or ACCOUNT/HOST", false},
    {"input", "FILE", "send this file, for the program to read", true},
    {"output", "FILE", "bring back this file, which the program writes", true},
    {"exclusive", NULL, "wait for the GPU to be free of others, and never pause: for timing",
     false},
    {"key", "FILE", "sign with this secret key (the variable LULL_KEY)", false},
    {"library", "FILE", "also send this library, which the program opens by itself", true},
    {"nvcc", "FLAG", "for a .cu file, as in --nvcc=-O3 or --nvcc=-DN=4", true},
    {"device", "gpu|cpu|any", "what it runs on (a GPU if it uses CUDA, and otherwise any)", false},
    {"scratch", "MEGABYTES", "the most that it may write (1024)", false},
    {"seconds", "N", "the longest that it may run (86400)", false},
    {0},
};

const struct command run_command = {
    "run",
    "PROGRAM_OR_CU_FILE [-- ARGS]",
    1,
    1 + PROGRAM_MAX_ARGS,
    "Run a program once on another machine's GPU\n"
    "It shows the output as it comes, and exits with the program's status. Ctrl-C cancels.",
    flags,
    run_remotely};
