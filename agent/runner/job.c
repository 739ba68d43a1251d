#include "agent/runner/job.h"

static bool holds_checkpoints(const struct manifest *manifest, const struct job *job)
{
    const int64_t half_bytes = job->store.half_bytes;

    return half_bytes >= checkpoint_half_bytes(manifest, &job->unit, 0) &&
           half_bytes <= INT64_MAX / 4 && half_bytes % STORE_ALIGNMENT == 0;
}

bool job_read(const struct manifest *manifest, struct packet *packet, struct job *job,
              struct error *err)
{
    const struct app *app = &manifest->app;
    int used = 0;

    job->id = json_integer_at(packet->json, "job");
    for (int i = 0; i < APP_MAX_BUFFERS; i++)
        job->fds[i] =
            i < app->buffer_count && app->buffers[i].role == ROLE_INPUT ? packet->fds[used++] : -1;
    job->store = (struct store){packet->fds[used], json_integer_at(packet->json, "half_bytes")};
    job->is_probed = json_has(packet->json, PROBE_KEY);
    if (job->is_probed)
        probe_orders_read(json_object_get(packet->json, PROBE_KEY), &job->probe);
    if (!unit_read(app, packet->json, &job->unit, err))
        return false;
    if (packet->fd_count != used + (job->store.half_bytes != 0))
        return error_set(err, ERR_SYSTEM, "the runner was sent a job with the wrong files");
    if (job->store.half_bytes && !holds_checkpoints(manifest, job))
        return error_set(err, ERR_SYSTEM, "the runner was sent a store of the wrong size");
    packet->fd_count = 0;
    return true;
}
