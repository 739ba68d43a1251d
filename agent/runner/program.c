#include "agent/runner/program.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/runner/program_cell.h"
#include "agent/runner/program_outputs.h"
#include "agent/runner/program_survey.h"
#include "agent/runner/program_system.h"
#include "common/clock.h"
#include "common/device.h"
#include "common/program_job.h"

#define LOOK_MS 50
#define STOPPING_LOOK_MS 2
#define PAUSED_LOOK_MS 500
/* The driver waits for the launches under way, and then copies all of the GPU's memory. */
#define MOVE_PATIENCE_MS 180000
#define STOP_PATIENCE_MS 10000
/* A thread that leaves a long system call is awake for a moment before it stops. */
#define MOST_LOOKS_AWAKE 3
#define PIECE_BYTES (32 * KIB)
#define SHELL_SIGNAL_BASE 128

enum phase {
    RUNNING,
    LEAVING,  /* the GPU */
    STOPPING, /* its threads have been told to */
    PAUSED,
    RETURNING,
    ENDED,
};

struct run {
    const struct program_job *job;
    struct cell cell;
    enum phase phase;
    bool wants_pause;
    int looks_awake;
    int64_t phase_since_ms, next_look_ms, printed_bytes;
    int64_t run_ms; /* before this phase */
    int64_t peak_memory_bytes;
    enum program_end how;
    int status;
    struct error why;
    struct packet packet;
};

static void enter(struct run *run, enum phase phase)
{
    const int64_t now_ms = clock_monotonic_ms();

    if (run->phase == RUNNING)
        run->run_ms += now_ms - run->phase_since_ms;
    run->phase = phase;
    run->phase_since_ms = run->next_look_ms = now_ms;
    run->looks_awake = 0;
}

/* `what` completes "the program ...". */
static void end(struct run *run, enum program_end how, int status, const char *what)
{
    enter(run, ENDED);
    cell_close(&run->cell);
    run->how = how;
    run->status = status;
    error_record(&run->why, ERR_UNIT, "the program %s", what);
}

static void cut_short(struct run *run, enum program_end how, const char *what)
{
    end(run, how, SHELL_SIGNAL_BASE + SIGKILL, what);
}

static void lose(struct run *run, const char *why)
{
    cut_short(run, PROGRAM_LOST,
              run->phase == RETURNING ? "could not be resumed" : "could not be paused");
    error_append(&run->why, ": %s", why);
}

static void end_by_itself(struct run *run, int status)
{
    struct statvfs scratch;

    if (WIFSIGNALED(status))
        end(run, PROGRAM_SIGNALLED, SHELL_SIGNAL_BASE + WTERMSIG(status),
            word_printf("died (%s)", strsignal(WTERMSIG(status))).text);
    else
        end(run, PROGRAM_EXITED, WEXITSTATUS(status),
            word_printf("exited with status %d", WEXITSTATUS(status)).text);
    if (status == 0 || fstatvfs(run->cell.scratch_fd, &scratch) != 0)
        return;
    if (scratch.f_bavail == 0)
        error_append(&run->why, ", having filled its %s of scratch space",
                     word_bytes(run->job->limits.scratch_bytes).text);
    else if (scratch.f_ffree == 0)
        error_append(&run->why, ", having made all of the %d files that it may",
                     PROGRAM_MOST_SCRATCH_FILES);
}

static bool send_pause(int channel, bool is_paused, struct error *err)
{
    return channel_send(channel, PACKET_PAUSE, json_pack("{sb}", "paused", is_paused), NULL, 0,
                        err);
}

static void check_memory(struct run *run)
{
    const struct program_limits *limits = &run->job->limits;
    const int64_t most = limits->memory_bytes + (run->phase == RUNNING ? 0 : limits->pause_bytes);
    const int64_t bytes = survey_memory_bytes(run->cell.proc_fd, most);

    if (run->phase == RUNNING)
        run->peak_memory_bytes = GREATER(run->peak_memory_bytes, bytes);
    if (bytes > most && run->phase == RUNNING)
        cut_short(run, PROGRAM_OVER_MEMORY,
                  word_printf("used more than its %s of memory", word_bytes(most).text).text);
    else if (bytes > most)
        lose(run, word_printf("that takes more than %s of memory", word_bytes(most).text).text);
    else if (survey_available_bytes() < limits->reserve_bytes)
        cut_short(run, PROGRAM_LOST, "was killed because this machine is short of memory");
}

static void check_time(struct run *run)
{
    const int64_t phase_ms = clock_monotonic_ms() - run->phase_since_ms;
    const int64_t most_ms = run->job->limits.time_ms;

    if (run->phase == RUNNING && run->run_ms + phase_ms > most_ms)
        cut_short(run, PROGRAM_OVER_TIME,
                  word_printf("ran for longer than its %s", word_duration(most_ms).text).text);
    else if ((run->phase == LEAVING || run->phase == RETURNING) && phase_ms > MOVE_PATIENCE_MS)
        lose(run, word_printf("it took over %s", word_duration(MOVE_PATIENCE_MS).text).text);
}

/* A program can arrange for a timer to wake it. */
static bool check_stopped(struct run *run, struct error *err)
{
    const bool is_awake = survey_is_awake(run->cell.proc_fd);

    if (run->phase == STOPPING && !is_awake) {
        enter(run, PAUSED);
        return send_pause(CHANNEL_FD, true, err);
    }
    if (run->phase == STOPPING ? clock_monotonic_ms() - run->phase_since_ms > STOP_PATIENCE_MS
                               : is_awake && ++run->looks_awake >= MOST_LOOKS_AWAKE)
        lose(run, "it did not stay stopped");
    return true;
}

static bool look(struct run *run, struct error *err)
{
    if (clock_monotonic_ms() < run->next_look_ms)
        return true;
    check_time(run);
    if (run->phase != ENDED)
        check_memory(run);
    if ((run->phase == STOPPING || run->phase == PAUSED) && !check_stopped(run, err))
        return false;
    const int64_t now_ms = clock_monotonic_ms();
    if (run->phase == STOPPING && now_ms - run->phase_since_ms < LOOK_MS)
        run->next_look_ms = now_ms + STOPPING_LOOK_MS;
    else
        run->next_look_ms =
            now_ms + (run->phase == PAUSED && !run->looks_awake ? PAUSED_LOOK_MS : LOOK_MS);
    return true;
}

static void follow_wish(struct run *run)
{
    struct error unused; /* if the first process has ended, its last packet says how */

    if (run->phase != (run->wants_pause ? RUNNING : PAUSED))
        return;
    enter(run, run->wants_pause ? LEAVING : RETURNING);
    send_pause(run->cell.channel, run->wants_pause, &unused);
}

static bool hear_client(struct run *run, struct error *err)
{
    packet_clear(&run->packet);
    if (!channel_receive(CHANNEL_FD, false, &run->packet, err))
        return false;
    run->wants_pause = json_is_true(json_object_get(run->packet.json, "paused"));
    return true;
}

static bool hear_cell(struct run *run, struct error *err)
{
    if (!cell_hear(&run->cell, &run->packet, err))
        return false;
    if (run->packet.kind == PACKET_DONE) {
        end_by_itself(run, (int)json_integer_at(run->packet.json, "status"));
    } else if (run->packet.kind == PACKET_FAILED) {
        lose(run, json_string_at(run->packet.json, "message"));
    } else if (run->phase == LEAVING) {
        enter(run, STOPPING);
    } else {
        enter(run, RUNNING);
        return send_pause(CHANNEL_FD, false, err);
    }
    return true;
}

/* Passes on one piece of a stream, after a byte that says which. Closes a stream that has ended,
 * or that is empty after the program has. */
static bool pass_on(struct run *run, int stream, struct error *err)
{
    const int64_t most = run->job->limits.printed_bytes, room = most - run->printed_bytes;
    unsigned char piece[1 + PIECE_BYTES] = {(unsigned char)(STDOUT_FILENO + stream)};
    int *fd = &run->cell.printed_fds[stream];
    const ssize_t size = read(*fd, piece + 1, PIECE_BYTES);

    if (size <= 0) {
        if (size == 0 || errno != EAGAIN || run->phase == ENDED)
            file_close(fd);
        return true;
    }
    if (size > room && (run->phase != ENDED || run->how <= PROGRAM_SIGNALLED))
        cut_short(run, PROGRAM_OVER_PRINTING,
                  word_printf("printed more than its %s", word_bytes(most).text).text);
    run->printed_bytes += LESSER(size, room);
    return room == 0 || channel_send_data(CHANNEL_FD, piece, 1 + (size_t)LESSER(size, room), err);
}

static bool has_room(void)
{
    return poll(&(struct pollfd){CHANNEL_FD, POLLOUT, 0}, 1, 0) > 0;
}

/* What it prints is read only while the channel has room, so a slow client delays no limit. */
static bool take_turn(struct run *run, struct error *err)
{
    const bool can_send = has_room();
    struct pollfd fds[] = {{can_send ? run->cell.printed_fds[0] : -1, POLLIN, 0},
                           {can_send ? run->cell.printed_fds[1] : -1, POLLIN, 0},
                           {CHANNEL_FD, can_send ? POLLIN : POLLIN | POLLOUT, 0},
                           {run->cell.channel, POLLIN, 0}};

    poll(fds, COUNT_OF(fds), clock_timeout_ms(run->next_look_ms));
    if ((fds[0].revents && !pass_on(run, 0, err)) || (fds[1].revents && !pass_on(run, 1, err)) ||
        ((fds[2].revents & ~POLLOUT) && !hear_client(run, err)) ||
        (run->phase != ENDED && fds[3].revents && !hear_cell(run, err)) ||
        (run->phase != ENDED && !look(run, err)))
        return false;
    follow_wish(run);
    return true;
}

/* A program that failed by itself may have left something that says why. */
static bool bring_outputs(struct run *run, json_t *sizes, struct error *err)
{
    const bool has_finished = run->how <= PROGRAM_SIGNALLED;

    for (int i = 0; has_finished && i < run->job->output_count; i++) {
        int64_t size_bytes;
        const bool ok =
            output_bring_out(run->cell.scratch_fd, &run->job->outputs[i], &size_bytes, err);

        if (!ok && err->code != ERR_UNIT)
            return false;
        if (!ok && run->how == PROGRAM_EXITED) {
            run->how = PROGRAM_BAD_OUTPUT;
            run->why = *err;
        }
        json_array_append_new(sizes, json_integer(size_bytes));
    }
    return true;
}

static bool finish(struct run *run, struct error *err)
{
    for (int stream = 0; stream < 2; stream++)
        while (run->cell.printed_fds[stream] >= 0)
            if (!pass_on(run, stream, err))
                return false;
    json_t *sizes = json_array();
    if (!bring_outputs(run, sizes, err))
        return false;
    /* The scratch folder's memory is free before the client hears. */
    file_close(&run->cell.scratch_fd);
    return channel_send(CHANNEL_FD, PACKET_DONE,
                        json_pack("{si si so sI sI so}", "how", run->how, "status", run->status,
                                  "message", json_printable(run->why.message), "run_ms",
                                  (json_int_t)run->run_ms, "peak_memory_bytes",
                                  (json_int_t)run->peak_memory_bytes, "outputs", sizes),
                        NULL, 0, err);
}

static bool greet(struct error *err)
{
    return channel_send(CHANNEL_FD, PACKET_CONFINED, json_pack("{ss}", "version", LULL_VERSION),
                        NULL, 0, err);
}

/* They are used from another folder. */
static bool check_paths(const struct program_file *files, int count, struct error *err)
{
    for (int i = 0; i < count; i++)
        if (files[i].path[0] != '/')
            return error_set(err, ERR_SYSTEM, "%s is not an absolute path", files[i].path);
    return true;
}

bool program_supervise(struct error *err)
{
    static struct received_job received;
    static struct run run = {.job = &received.job};
    const struct program_job *job = run.job;

    if (!program_job_receive(CHANNEL_FD, &received, err) ||
        !check_paths(job->files, job->file_count, err) ||
        !check_paths(job->inputs, job->input_count, err) || !cell_open(&run.cell, job, err))
        return false;
    run.phase_since_ms = clock_monotonic_ms();
    bool ok = greet(err);
    while (ok && run.phase != ENDED)
        ok = take_turn(&run, err);
    cell_close(&run.cell);
    return ok && finish(&run, err);
}

bool program_try_confining(struct error *err)
{
    static const struct program_job nothing = {
        .device_id = CPU_DEVICE_ID, .limits.scratch_bytes = MIB, .has_terminal = true};
    struct cell cell = {0};

    if (!cell_open(&cell, &nothing, err))
        return !text_starts_with(err->message, SYSTEM_REFUSAL) && error_prefix(err, SYSTEM_REFUSAL);
    cell_close(&cell);
    return greet(err);
}
