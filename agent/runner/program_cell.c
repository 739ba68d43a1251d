#include "agent/runner/program_cell.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/runner/program_init.h"
#include "agent/runner/program_system.h"

#define NAMESPACES                                                                                 \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |     \
     CLONE_NEWCGROUP)

static volatile sig_atomic_t first_pid;

static void on_terminate(int number)
{
    if (first_pid) {
        kill(first_pid, SIGKILL);
        waitpid(first_pid, NULL, 0);
    }
    signal(number, SIG_DFL);
    raise(number);
}

void cell_close(struct cell *cell)
{
    sigset_t terminate, before;

    if (!cell->pid)
        return;
    sigemptyset(&terminate);
    sigaddset(&terminate, SIGTERM);
    sigprocmask(SIG_BLOCK, &terminate, &before);
    kill(cell->pid, SIGKILL);
    process_wait(cell->pid);
    first_pid = cell->pid = 0;
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static bool write_setting(pid_t pid, const char *name, const char *value, struct error *err)
{
    int fd = open(word_printf("/proc/%d/%s", pid, name).text, O_WRONLY | O_CLOEXEC);
    const bool ok = (fd >= 0 && file_write_all(fd, value, strlen(value))) ||
                    error_errno(err, "cannot set the %s of a user namespace", name);

    file_close(&fd);
    return ok;
}

/* An ordinary user can map only itself. Root's program must be another user in truth, since no
 * limit on processes holds for root; root is mapped too, to lay out its own files. */
static bool map_users(pid_t pid, bool is_root, struct error *err)
{
    const struct word both = word_printf("0 0 1\n%d %d 1\n", PROGRAM_USER, PROGRAM_USER);

    if (is_root)
        return write_setting(pid, "uid_map", both.text, err) &&
               write_setting(pid, "gid_map", both.text, err);
    return write_setting(pid, "uid_map", word_printf("%d %u 1\n", PROGRAM_USER, geteuid()).text,
                         err) &&
           write_setting(pid, "setgroups", "deny", err) &&
           write_setting(pid, "gid_map", word_printf("%d %u 1\n", PROGRAM_USER, getegid()).text,
                         err);
}

static bool start_first(struct cell *cell, const struct init_setup *setup, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return error_errno(err, "cannot make a channel for the program");
    /* As fork, which has no way to name namespaces. */
    const pid_t pid = (pid_t)syscall(SYS_clone, NAMESPACES | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid == 0) {
        /* It gets our channel's place, so that it cannot speak for us. */
        dup3(ends[1], CHANNEL_FD, O_CLOEXEC);
        closefrom(CHANNEL_FD + 1);
        init_run(setup);
    }
    if (pid < 0)
        return error_errno(err, "cannot make namespaces") ||
               system_refuse(SYSTEM_NAMESPACES, setup->is_root, err);
    first_pid = cell->pid = pid;
    signal(SIGTERM, on_terminate);
    close(ends[1]);
    cell->channel = ends[0];
    return (map_users(pid, setup->is_root, err) ||
            system_refuse(SYSTEM_USERS, setup->is_root, err)) &&
           channel_send(cell->channel, PACKET_RUN, json_object(), NULL, 0, err);
}

bool cell_hear(struct cell *cell, struct packet *packet, struct error *err)
{
    packet_clear(packet);
    if (!channel_receive(cell->channel, true, packet, err))
        return error_set(err, ERR_SYSTEM, "the program's confinement was killed from outside");
    return packet->kind != PACKET_BROKEN ||
           error_set(err,
                     json_is_true(json_object_get(packet->json, "by_unit")) ? ERR_UNIT : ERR_SYSTEM,
                     "%s", json_string_at(packet->json, "message"));
}

static bool take_descriptors(struct cell *cell, struct error *err)
{
    static struct packet packet;

    if (!cell_hear(cell, &packet, err))
        return false;
    if (packet.kind != PACKET_CONFINED || packet.fd_count != INIT_FD_COUNT)
        return error_set(err, ERR_SYSTEM, "the program's confinement did not start");
    cell->proc_fd = packet.fds[INIT_FD_PROC];
    cell->scratch_fd = packet.fds[INIT_FD_SCRATCH];
    cell->printed_fds[0] = packet.fds[INIT_FD_STDOUT];
    cell->printed_fds[1] = packet.fds[INIT_FD_STDERR];
    fcntl(cell->printed_fds[0], F_SETFL, O_NONBLOCK);
    fcntl(cell->printed_fds[1], F_SETFL, O_NONBLOCK);
    packet.fd_count = 0;
    packet_clear(&packet);
    return true;
}

bool cell_open(struct cell *cell, const struct program_job *job, struct error *err)
{
    struct init_setup setup = {.job = job, .is_root = geteuid() == 0};

    if (system_check_kernel(err) && gpu_locate(job->device_id, &setup.gpu, err) &&
        start_first(cell, &setup, err) && take_descriptors(cell, err))
        return true;
    cell_close(cell);
    return false;
}
