/* A run's output as it comes: in with its host's syncs, and out to its owner. */
#include <stdlib.h>

#include "common/clock.h"
#include "db/tasks.h"
#include "server/api/access.h"
#include "server/api/api.h"

/* Gives 0 unless the task is this host's, and of a run. */
static int64_t find_run(struct db *db, int64_t host_id, int64_t task_id, bool must_be_leased)
{
    struct batch_row batch;
    struct task_row task;
    struct error unused;

    return db_task_get(db, task_id, &task, &unused) && task.host_id == host_id &&
                   (!must_be_leased || task.state == TASK_LEASED) &&
                   db_batch_get(db, UNIT_BATCH(task.unit_id), &batch, &unused) && batch.is_run
               ? batch.id
               : 0;
}

void api_log_hear_sync(struct request *request, const struct sync_request *asked)
{
    const int64_t host_id = request->caller.host_id;
    struct logs *logs = request->server->logs;
    struct error unused;
    int64_t batch_id;
    struct db *db;

    if (!(asked->bundle_formats & FORMATS_PROGRAMS) ||
        (!asked->log_count && logs_are_empty(logs)) ||
        !server_reader(request->server, &db, &unused))
        return;
    for (int i = 0; i < asked->log_count; i++)
        if ((batch_id = find_run(db, host_id, asked->logs[i].task, true)))
            logs_add(logs, batch_id, &asked->logs[i], clock_monotonic_ms());
    /* An agent puts a run's report first. */
    for (int i = 0; i < LESSER(asked->report_count, HOST_MAX_DEVICES); i++)
        if ((batch_id = find_run(db, host_id, asked->reports[i].task, false)))
            logs_note_change(logs, batch_id);
}

struct reading {
    struct log_piece seen, piece;
    struct batch_row batch;
    int64_t version;
    struct arena arena;
};

static void free_reading(void *state)
{
    arena_free(&((struct reading *)state)->arena);
    free(state);
}

static bool look(struct request *request, struct error *err)
{
    struct reading *reading = request->state;
    struct db *db;

    if (!server_reader(request->server, &db, err) ||
        !access_find_own_batch(db, &request->caller, request->parts[0], &reading->batch, err))
        return false;
    if (!reading->batch.is_run)
        return true;
    reading->version = logs_read(request->server->logs, reading->batch.id, &reading->seen,
                                 &reading->arena, &reading->piece, clock_monotonic_ms());
    /* Again, so that any change that this does not show comes after the version. */
    return db_batch_get(db, reading->batch.id, &reading->batch, err);
}

static bool reply_reading(struct request *request)
{
    const struct reading *reading = request->state;
    const struct batch_row *batch = &reading->batch;

    return reply_json(request, 200,
                      json_pack("{ss sb so sI so*}", "state", batch_state_names[batch->state],
                                "leased", batch->leased_count > 0, "last_problem",
                                json_printable(batch->last_problem), "version",
                                (json_int_t)reading->version, "log",
                                reading->piece.task ? log_piece_to_json(&reading->piece) : NULL));
}

static bool answer(struct request *request, struct error *err)
{
    return request_readmit(request, err) && look(request, err) && reply_reading(request);
}

static void resume(void *request)
{
    request_resume(request);
}

bool api_log(struct request *request, struct error *err)
{
    struct reading *reading = request_new_state(request, sizeof *reading, free_reading);
    struct log_piece *seen = &reading->seen;
    int64_t version = 0;

    if (!request_query_number(request, "version", 0, ID_MAX, &version, err) ||
        !request_query_number(request, "task", 0, ID_MAX, &seen->task, err) ||
        !request_query_number(request, "attempt", 0, ID_MAX, &seen->attempt, err) ||
        !request_query_number(request, "stdout", 0, FILE_MAX_BYTES, &seen->parts[0].offset, err) ||
        !request_query_number(request, "stderr", 0, FILE_MAX_BYTES, &seen->parts[1].offset, err) ||
        !look(request, err))
        return false;
    if (version != reading->version || !reading->batch.is_run ||
        !batch_is_unfinished(&reading->batch) || reading->piece.parts[0].size ||
        reading->piece.parts[1].size)
        return reply_reading(request);
    if (!request_park(request, answer, err))
        return false;
    logs_await(request->server->logs, reading->batch.id, version,
               (struct log_waiter){resume, request, clock_monotonic_ms() + LOGS_WAIT_MS});
    return true;
}
