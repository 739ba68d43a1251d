#include "tests/bench/server_host.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#define ANSWER_WORDS 8
#define MEMORY_BYTES (4 * GIB)

struct word host_token(const struct host *host)
{
    return word_printf("bench%038" PRId64, host->id);
}

static const char *machine(void)
{
    static struct utsname names;

    if (!names.machine[0])
        uname(&names);
    return names.machine;
}

char *host_ask(struct host *host, int64_t want_tasks)
{
    json_t *device =
        json_pack("{ss ss ss ss sI si sI}", "id", "cpu", "kind", "cpu", "model", "generator",
                  "machine", machine(), "memory", (json_int_t)MEMORY_BYTES, "want_seconds",
                  want_tasks ? 3600 : 0, "want_tasks", (json_int_t)want_tasks);
    json_t *request = json_pack("{sI ss s[i] s[o] s[] so}", "number", (json_int_t)++host->number,
                                "version", LULL_VERSION, "bundle_formats", 1, "devices", device,
                                "held", "reports", host->reports ? host->reports : json_array());
    char *body = json_dumps(request, JSON_COMPACT);

    host->reports = NULL;
    json_decref(request);
    return body;
}

static bool hear_answers(const struct host *host, FILE *ledger, const json_t *answers,
                         int64_t *accepted, struct error *err)
{
    for (int i = 0; i < host->task_count; i++) {
        const struct finished_task *task = &host->tasks[i];
        const json_t *answer = json_array_get(answers, (size_t)i);
        const char *verdict = json_string_at(answer, "answer");

        if (json_integer_at(answer, "task") != task->id)
            return error_set(err, ERR_INVALID, "task %" PRId64 " got no answer", task->id);
        if (text_equal(verdict, "unneeded"))
            continue;
        if (!text_equal(verdict, "accepted") && !text_equal(verdict, "duplicate"))
            return error_set(err, ERR_INVALID, "task %" PRId64 " was answered with %s: %s",
                             task->id, verdict, json_string_at(answer, "detail"));
        fprintf(ledger, "%s %" PRId64 "\n", task->batch, task->unit);
        ++*accepted;
    }
    return true;
}

static json_t *make_outputs(uint64_t n)
{
    uint64_t words[ANSWER_WORDS];
    struct text data = {0};

    for (int i = 0; i < ANSWER_WORDS; i++)
        words[i] = htole64((ANSWER_WORDS * n + (uint64_t)i) * UINT64_C(0x9e3779b97f4a7c15));
    base64_add(&data, words, sizeof words, BASE64_STANDARD);
    json_t *outputs = json_pack("{s{ss}}", "answer", "data", data.bytes);
    text_free(&data);
    return outputs;
}

static bool finish_task(struct host *host, int64_t wrong_unit, const json_t *lease,
                        struct error *err)
{
    const json_t *params = json_object_get(lease, "params");
    const uint64_t n = (uint64_t)json_integer_at(params, "n");
    struct finished_task *task = &host->tasks[host->task_count++];
    struct {
        struct hash bundle;
        uint64_t n, mebibytes;
    } digested = {.n = htole64(n),
                  .mebibytes = htole64((uint64_t)json_integer_at(params, "mebibytes"))};

    if (!json_get_hash(lease, "bundle", &digested.bundle, err) ||
        !json_get_text(lease, "batch", task->batch, sizeof task->batch, err))
        return false;
    task->id = json_integer_at(lease, "task");
    task->unit = json_integer_at(lease, "unit");
    if (json_integer_at(params, "mebibytes") * MIB > MEMORY_BYTES)
        return error_set(err, ERR_INVALID, "unit %" PRId64 " of %s does not fit this host",
                         task->unit, task->batch);
    const struct hash digest = hash_bytes(&digested, sizeof digested);
    json_array_append_new(host->reports,
                          json_pack("{sI ss so si so}", "task", (json_int_t)task->id, "outcome",
                                    "done", "digest", json_from_hash(&digest), "run_ms", 1,
                                    "outputs", make_outputs(n + (task->unit == wrong_unit))));
    return true;
}

bool host_hear(struct host *host, const struct host_habits *habits, const json_t *reply,
               int64_t *accepted, struct error *err)
{
    const json_t *leases = json_object_get(reply, "tasks");
    const int64_t last_number = json_integer_at(reply, "last_number");

    if (!hear_answers(host, habits->ledger, json_object_get(reply, "answers"), accepted, err))
        return false;
    host->may_find_more =
        json_is_true(json_object_get(reply, "more")) || last_number > host->number;
    host->number = GREATER(host->number, last_number);
    host->generation = json_integer_at(reply, "generation");
    host->task_count = 0;
    if (json_array_size(leases) == 0)
        return true;
    host->has_worked = true;
    host->tasks = memory_resize(host->tasks, json_array_size(leases), sizeof *host->tasks);
    host->reports = json_array();
    for (size_t i = 0; i < json_array_size(leases); i++)
        if (!finish_task(host, habits->wrong_unit, json_array_get(leases, i), err))
            return false;
    return true;
}

void host_free(struct host *host)
{
    json_decref(host->reports);
    free(host->tasks);
}
