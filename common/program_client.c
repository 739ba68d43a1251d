#include "common/program_client.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/program_job.h"

/* A process inside a stuck driver cannot die. */
#define STOP_PATIENCE_MS 20000

bool program_check_system(struct error *err)
{
    struct runner *runner = memory_new(1, sizeof *runner);
    const bool ok = runner_spawn(runner, (const char *[]){NULL, "program", "--check", NULL}, err) &&
                    runner_await_greeting(runner, PACKET_CONFINED, -1, err);

    runner_stop(runner);
    free(runner);
    return ok;
}

bool program_start(struct runner *runner, const struct program_job *job, struct error *err)
{
    if (!program_job_check(job, err) ||
        !runner_spawn(runner, (const char *[]){NULL, "program", NULL}, err))
        return false;
    /* If the runner has gone already, program_next says why. */
    if (program_job_send(runner->channel, job, err) || err->code == ERR_GONE)
        return true;
    runner_stop(runner);
    return false;
}

static bool read_ending(const json_t *json, struct program_ending *ending)
{
    const json_t *sizes = json_object_get(json, "outputs");
    struct error unused;
    int how;

    if (!json_get_int(json, "how", PROGRAM_EXITED, PROGRAM_LOST, &how, &unused) ||
        !json_get_int(json, "status", 0, 255, &ending->status, &unused) ||
        !json_get_text(json, "message", ending->message, sizeof ending->message, &unused))
        return false;
    ending->how = (enum program_end)how;
    ending->run_ms = json_integer_at(json, "run_ms");
    ending->peak_memory_bytes = json_integer_at(json, "peak_memory_bytes");
    for (size_t i = 0; i < PROGRAM_MOST_FILES; i++)
        ending->output_bytes[i] =
            i < json_array_size(sizes) ? json_integer_value(json_array_get(sizes, i)) : -1;
    return true;
}

static bool read_event(struct runner *runner, struct program_event *event, struct error *err)
{
    const struct packet *packet = &runner->packet;

    if (packet->kind == PACKET_CONFINED) {
        event->kind = PROGRAM_STARTED;
        return runner_check_greeting(runner, PACKET_CONFINED, err);
    }
    if (packet->kind == PACKET_DATA && packet->size > 1) {
        event->kind = packet->bytes[0] == STDOUT_FILENO ? PROGRAM_STDOUT : PROGRAM_STDERR;
        event->bytes = packet->bytes + 1;
        event->size = packet->size - 1;
    } else if (packet->kind == PACKET_PAUSE) {
        event->kind = json_is_true(json_object_get(packet->json, "paused")) ? PROGRAM_PAUSED
                                                                            : PROGRAM_RESUMED;
    } else if (packet->kind == PACKET_DONE && read_ending(packet->json, &event->ending)) {
        event->kind = PROGRAM_ENDED;
        runner_stop(runner);
    } else {
        return runner_broke_protocol(runner, err);
    }
    return true;
}

bool program_next(struct runner *runner, int wake_fd, int64_t until_ms, struct program_event *event,
                  struct error *err)
{
    event->kind = PROGRAM_NOTHING;
    event->size = 0;
    if (!runner->pid)
        return error_set(err, ERR_GONE, "no program is running");
    return !runner_await(runner, wake_fd, until_ms) ||
           (runner_receive(runner, err) && read_event(runner, event, err));
}

static void wish(struct runner *runner, bool is_paused)
{
    struct error unused; /* a runner that has gone shows in program_next */

    if (runner->pid)
        channel_send(runner->channel, PACKET_PAUSE, json_pack("{sb}", "paused", is_paused), NULL, 0,
                     &unused);
}

void program_pause(struct runner *runner)
{
    wish(runner, true);
}

void program_resume(struct runner *runner)
{
    wish(runner, false);
}

/* SIGKILL would end the program too, but on this signal the runner also waits for that. */
void program_kill(struct runner *runner)
{
    runner_signal(runner, SIGTERM);
}

void program_stop(struct runner *runner)
{
    const int64_t until_ms = clock_monotonic_ms() + STOP_PATIENCE_MS;
    struct pollfd hang_up = {runner->channel, 0, 0};

    program_kill(runner);
    while (runner->pid && poll(&hang_up, 1, clock_timeout_ms(until_ms)) < 0 &&
           clock_monotonic_ms() < until_ms)
        continue;
    runner_stop(runner);
}
