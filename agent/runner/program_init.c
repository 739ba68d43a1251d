#include "agent/runner/program_init.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/runner/crew.h"
#include "agent/runner/program_launch.h"
#include "agent/runner/program_powers.h"
#include "agent/runner/program_root.h"

#define ALL_BUT_US (-1)

struct init {
    const struct gpu_place *gpu;
    pid_t program;
    pid_t mover; /* the process that is calling the driver, or 0 */
    struct error *movers_failure;
    bool is_pausing;
    struct gpu_holders holders;
    struct packet packet;
};

static void tell(enum packet_kind kind, json_t *json)
{
    struct error unused;

    if (!channel_send(CHANNEL_FD, kind, json, NULL, 0, &unused))
        _exit(1);
}

static void tell_failure(const char *message)
{
    tell(PACKET_FAILED, json_pack("{so}", "message", json_printable(message)));
}

/* A process that the driver has taken off the GPU has none of its devices open. */
static bool is_any_on_gpu(void)
{
    struct gpu_holders now;

    gpu_find_holders(&now);
    return now.count > 0;
}

/* The driver works through a thread of the program's, so it is stopped only afterwards. */
static void finish_move(const struct init *init)
{
    if (init->is_pausing)
        kill(ALL_BUT_US, SIGSTOP);
    if (init->is_pausing && is_any_on_gpu())
        tell_failure("it still has the GPU open");
    else
        tell(PACKET_PAUSE, json_object());
}

/* The driver's calls talk to the program, which may answer anything or nothing. So they are made
 * in here, by a process that is as confined as it is. */
static void begin_move(struct init *init, bool is_pausing)
{
    init->is_pausing = is_pausing;
    if (is_pausing)
        gpu_find_holders(&init->holders);
    else
        kill(ALL_BUT_US, SIGCONT);
    if (init->holders.count == 0) {
        finish_move(init);
        return;
    }
    error_record(init->movers_failure, ERR_SYSTEM, "the call to the driver was killed");
    init->mover = fork();
    if (init->mover == 0) {
        closefrom(CHANNEL_FD);
        _exit(!(is_pausing ? gpu_leave : gpu_return)(init->gpu, &init->holders,
                                                     init->movers_failure));
    }
    if (init->mover < 0)
        tell_failure("no process could be started to call the driver");
}

static void reap(struct init *init)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
        if (pid == init->program) {
            tell(PACKET_DONE, json_pack("{si}", "status", status));
            _exit(0);
        }
        if (pid != init->mover)
            continue;
        init->mover = 0;
        if (status == 0)
            finish_move(init);
        else
            tell_failure(init->movers_failure->message);
    }
}

static bool serve(struct init *init, int endings_fd, struct error *err)
{
    for (;;) {
        struct pollfd fds[] = {{endings_fd, POLLIN, 0}, {CHANNEL_FD, POLLIN, 0}};
        struct signalfd_siginfo ending;

        poll(fds, COUNT_OF(fds), -1);
        if (fds[0].revents && read(endings_fd, &ending, sizeof ending) > 0)
            reap(init);
        if (!fds[1].revents)
            continue;
        packet_clear(&init->packet);
        if (!channel_receive(CHANNEL_FD, false, &init->packet, err))
            return false;
        begin_move(init, json_is_true(json_object_get(init->packet.json, "paused")));
    }
}

static bool prepare_to_serve(struct init *init, int *endings_fd, struct error *err)
{
    sigset_t endings;

    sigemptyset(&endings);
    sigaddset(&endings, SIGCHLD);
    sigprocmask(SIG_BLOCK, &endings, NULL);
    *endings_fd = signalfd(-1, &endings, SFD_CLOEXEC);
    init->movers_failure =
        mmap(NULL, sizeof *err, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return (*endings_fd >= 0 && init->movers_failure != MAP_FAILED) ||
           error_errno(err, "cannot prepare to watch the program");
}

static bool start(struct init *init, const struct init_setup *setup, struct error *err)
{
    int fds[INIT_FD_COUNT];

    fds[INIT_FD_PROC] = open("/proc", O_PATH | O_CLOEXEC);
    fds[INIT_FD_SCRATCH] = open(ROOT_SCRATCH, O_PATH | O_CLOEXEC);
    if (!launch_program(setup, &init->program, &fds[INIT_FD_STDOUT], &fds[INIT_FD_STDERR], err) ||
        !channel_send(CHANNEL_FD, PACKET_CONFINED, json_object(), fds, INIT_FD_COUNT, err))
        return false;
    for (int i = 0; i < INIT_FD_COUNT; i++)
        close(fds[i]);
    return true;
}

void init_run(const struct init_setup *setup)
{
    static struct init init;
    struct error err;
    int endings_fd;

    init.gpu = &setup->gpu;
    /* For the driver's calls from here, as for the program's. */
    setenv("CUDA_VISIBLE_DEVICES", setup->job->device_id, 1);
    if (channel_receive(CHANNEL_FD, false, &init.packet, &err) && root_enter(setup, &err) &&
        powers_drop(setup, &err) && prepare_to_serve(&init, &endings_fd, &err) &&
        start(&init, setup, &err))
        serve(&init, endings_fd, &err);
    crew_give_up(&err);
}
