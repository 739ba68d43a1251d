#include "common/runner_process.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"

#define MAX_VARIABLES_PASSED 16
/* A process inside a stuck driver cannot die, and must not take its parent's thread with it. */
#define DEATH_PATIENCE_MS 20000

/* Held to reap a runner and to signal one, so that no signal goes to an id that is free again. */
static pthread_mutex_t pid_lock = PTHREAD_MUTEX_INITIALIZER;

/* The runner gets only what the loader and the driver need: our environment may hold tokens. */
static void choose_environment(const char *chosen[MAX_VARIABLES_PASSED + 1])
{
    static const char *const passed[] = {
        "CUDA_VISIBLE_DEVICES=", "CUDA_DEVICE_ORDER=", "CUDA_FORCE_PTX_JIT=", "LD_LIBRARY_PATH="};
    int count = 0;

    chosen[count++] = "CUDA_CACHE_DISABLE=1"; /* its cache is a folder, and the runner has none */
    for (char **entry = environ; *entry && count < MAX_VARIABLES_PASSED; entry++)
        for (size_t i = 0; i < COUNT_OF(passed); i++)
            if (text_starts_with(*entry, passed[i]))
                chosen[count++] = *entry;
    chosen[count] = NULL;
}

bool runner_spawn(struct runner *runner, const char **argv, struct error *err)
{
    const char *environment[MAX_VARIABLES_PASSED + 1];
    int channel[2] = {-1, -1}, output[2] = {-1, -1};
    struct path program;
    pid_t pid = 0;

    choose_environment(environment);
    argv[0] = program.text;
    const bool ok =
        process_find_sibling("lull-runner", &program, err) &&
        ((socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) == 0 &&
          pipe2(output, O_CLOEXEC) == 0 && fcntl(output[0], F_SETFL, O_NONBLOCK) == 0) ||
         error_errno(err, "cannot make a channel for the runner")) &&
        process_start(&(struct process_setup){argv, environment, NULL, output[1], channel[1]}, &pid,
                      err);
    argv[0] = NULL;
    file_close(&channel[1]);
    file_close(&output[1]);
    runner->channel = channel[0];
    runner->output_fd = output[0];
    runner->holds_app = false;
    runner->last_words[0] = '\0';
    if (!ok) {
        file_close(&runner->channel);
        file_close(&runner->output_fd);
        return error_recode(err, ERR_SYSTEM);
    }
    pthread_mutex_lock(&pid_lock);
    runner->pid = pid;
    pthread_mutex_unlock(&pid_lock);
    return true;
}

/* Keeps the last line that the runner printed. Returns whether there may be more to read now. */
static bool take_output(struct runner *runner)
{
    char chunk[4096], *rest = NULL;
    const ssize_t size =
        runner->output_fd < 0 ? -1 : read(runner->output_fd, chunk, sizeof chunk - 1);

    if (size == 0)
        file_close(&runner->output_fd);
    if (size <= 0)
        return false;
    chunk[size] = '\0';
    for (char *line = strtok_r(chunk, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        text_copy_printable(runner->last_words, sizeof runner->last_words, line);
        if (runner->echoes_output)
            log_line("%s", line);
    }
    return true;
}

void runner_signal(struct runner *runner, int signal)
{
    pthread_mutex_lock(&pid_lock);
    if (runner->pid)
        kill(runner->pid, signal);
    pthread_mutex_unlock(&pid_lock);
}

static int reap(struct runner *runner)
{
    const int64_t until_ms = clock_monotonic_ms() + DEATH_PATIENCE_MS;
    int status = SIGKILL;

    runner_signal(runner, SIGKILL);
    while (runner->pid) {
        clock_sleep_ms(1);
        pthread_mutex_lock(&pid_lock);
        if (waitpid(runner->pid, &status, WNOHANG) != 0 || clock_monotonic_ms() > until_ms)
            runner->pid = 0;
        pthread_mutex_unlock(&pid_lock);
    }
    while (take_output(runner))
        continue;
    file_close(&runner->channel);
    file_close(&runner->output_fd);
    return status;
}

void runner_stop(struct runner *runner)
{
    if (runner->pid)
        reap(runner);
    packet_clear(&runner->packet);
}

static bool explain_death(struct runner *runner, struct error *err)
{
    const int status = reap(runner), signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    const bool from_outside =
        signal == SIGKILL || signal == SIGTERM || signal == SIGHUP || signal == SIGINT;
    const bool by_app = runner->holds_app && !from_outside;
    const char *who = by_app ? "the CPU variant" : "the runner";

    error_record(err, by_app ? ERR_UNIT : ERR_SYSTEM, "%s ", who);
    if (signal == SIGSYS || (!signal && WEXITSTATUS(status) == RUNNER_EXIT_STOPPED))
        error_append(err, "was stopped by its confinement");
    else if (by_app && signal == SIGILL)
        error_append(err, "trapped, as it does on a shift by a type's whole width, or a real that "
                          "does not fit its integer");
    else if (signal)
        error_append(err, "died (%s)", strsignal(signal));
    else
        error_append(err, "exited with status %d", WEXITSTATUS(status));
    if (runner->last_words[0])
        error_append(err, ": %s", runner->last_words);
    return false;
}

bool runner_broke_protocol(struct runner *runner, struct error *err)
{
    runner_stop(runner);
    return error_set(err, runner->holds_app ? ERR_UNIT : ERR_SYSTEM,
                     "the runner sent something that it should not");
}

bool runner_await(struct runner *runner, int wake_fd, int64_t until_ms)
{
    for (;;) {
        struct pollfd fds[] = {
            {runner->channel, POLLIN, 0}, {runner->output_fd, POLLIN, 0}, {wake_fd, POLLIN, 0}};
        const int left_ms = clock_timeout_ms(until_ms);

        poll(fds, COUNT_OF(fds), left_ms);
        if (fds[1].revents)
            take_output(runner);
        if (fds[2].revents || fds[0].revents || left_ms == 0)
            return fds[0].revents && !fds[2].revents;
    }
}

bool runner_receive(struct runner *runner, struct error *err)
{
    struct packet *packet = &runner->packet;

    packet_clear(packet);
    if (!channel_receive(runner->channel, false, packet, err))
        return err->code == ERR_GONE ? explain_death(runner, err)
                                     : runner_broke_protocol(runner, err);
    if (packet->kind != PACKET_BROKEN)
        return true;
    error_record(err,
                 json_is_true(json_object_get(packet->json, "by_unit")) ? ERR_UNIT : ERR_SYSTEM,
                 "%s", json_string_at(packet->json, "message"));
    runner_stop(runner);
    return false;
}

bool runner_check_greeting(struct runner *runner, enum packet_kind kind, struct error *err)
{
    if (runner->packet.kind == kind &&
        text_equal(json_string_at(runner->packet.json, "version"), LULL_VERSION))
        return true;
    runner_stop(runner);
    return error_set(err, ERR_SYSTEM,
                     "lull-runner is of another version than " LULL_VERSION
                     "; after an upgrade, restart this program");
}

bool runner_await_greeting(struct runner *runner, enum packet_kind kind, int wake_fd,
                           struct error *err)
{
    const int64_t until_ms = clock_monotonic_ms() + RUNNER_START_MS;

    if (runner_await(runner, wake_fd, until_ms))
        return runner_receive(runner, err) && runner_check_greeting(runner, kind, err);
    const bool was_woken = clock_monotonic_ms() < until_ms;
    runner_stop(runner);
    return error_set(err, was_woken ? ERR_GONE : ERR_SYSTEM,
                     "the runner did not start within %s, so the GPU's driver may be stuck",
                     word_duration(RUNNER_START_MS).text);
}
