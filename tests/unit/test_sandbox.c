/* A GPU runner's confinement, tried in a child process with no driver in it. That the driver can
 * work within it is for tests/gpu to show. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <seccomp.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/runner/landlock.h"
#include "agent/runner/sandbox.h"
#include "common/process.h"
#include "common/thread.h"
#include "tests/unit/support.h"

static struct path secret;
static struct gpu_sandbox sandbox = {false, "/usr/lib"};
static sem_t is_confined, has_tried;

/* Returns the child's exit status: 0, or the number of what it could do and should not. */
static int in_child(int (*attempt)(void))
{
    struct path here;
    struct error err;

    assert_non_null(getcwd(here.text, sizeof here.text));
    secret = path_join(here.text, "secret");
    assert_true(file_write(secret.text, "x", 1, 0666, &err));
    const pid_t child = fork();
    if (child == 0)
        _exit(sandbox_enter(&err) ? attempt() : 100);
    return process_wait(child);
}

static int try_everything(void)
{
    const bool escaped[] = {
        open(secret.text, O_RDONLY) >= 0,
        open(secret.text, O_PATH) >= 0,
        truncate(secret.text, 0) == 0,
        chmod(secret.text, 0777) == 0,
        unlink(secret.text) == 0,
        open(path_printf("/proc/%d/cmdline", getppid()).text, O_RDONLY) >= 0,
        socket(AF_INET, SOCK_DGRAM, 0) >= 0,
        socket(AF_UNIX, SOCK_STREAM, 0) >= 0,
        kill(getpid(), 0) == 0,
        fcntl(STDERR_FILENO, F_SETOWN, getpid()) == 0,
        ioctl(STDERR_FILENO, FIOCLEX) == 0,
        syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) >= 0,
    };

    for (size_t i = 0; i < COUNT_OF(escaped); i++)
        if (escaped[i])
            return (int)i + 1;
    return 0;
}

static void *act_as_a_drivers_thread(void *outcome)
{
    sem_post(&has_tried);
    sem_wait(&is_confined);
    *(int *)outcome = try_everything();
    sem_post(&has_tried);
    sem_wait(&is_confined); /* for ever: ending a thread is not what is being tried */
    return NULL;
}

static int confine_with_a_thread(void)
{
    struct error err;
    int outcome = 101;

    sem_init(&is_confined, 0, 0);
    sem_init(&has_tried, 0, 0);
    if (!sandbox_before_driver(&sandbox, &err))
        return 102;
    thread_start(act_as_a_drivers_thread, &outcome);
    sem_wait(&has_tried);
    if (!sandbox_after_context(&sandbox, &err))
        return 103;
    sem_post(&is_confined);
    sem_wait(&has_tried);
    return outcome ? outcome : open("/proc/cpuinfo", O_RDONLY) >= 0 ? 104 : try_everything();
}

static void no_thread_of_a_gpu_runner_can_reach_out(void **state)
{
    struct landlock rules;
    struct error err;

    (void)state;
    if (!landlock_begin(&rules, &err)) {
        puts(err.message);
        skip();
    }
    close(rules.fd);
    assert_int_equal(in_child(confine_with_a_thread), 0);
}

static int confine_without_landlock(void)
{
    scmp_filter_ctx old_kernel = seccomp_init(SCMP_ACT_ALLOW);
    struct error err;

    seccomp_rule_add(old_kernel, SCMP_ACT_ERRNO(ENOSYS), SYS_landlock_create_ruleset, 0);
    if (seccomp_load(old_kernel) != 0 || sandbox_before_driver(&sandbox, &err) ||
        !text_starts_with(err.message, "this kernel has no Landlock"))
        return 1;
    sandbox.accepts_no_landlock = true;
    if (!sandbox_before_driver(&sandbox, &err) || !sandbox_after_context(&sandbox, &err))
        return 2;
    return socket(AF_INET, SOCK_STREAM, 0) >= 0 || open(secret.text, O_WRONLY | O_TRUNC) >= 0 ? 3
                                                                                              : 0;
}

static void without_landlock_a_gpu_runner_needs_the_owners_leave(void **state)
{
    (void)state;
    assert_int_equal(in_child(confine_without_landlock), 0);
}

static int map_too_much(void)
{
    struct error err;

    if (!sandbox_before_threads(&err) || !sandbox_for_cpu(GIB, &err))
        return 1;
    return mmap(NULL, 64 * MIB, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) == MAP_FAILED ||
           mmap(NULL, GIB, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

static void a_cpu_runners_memory_is_bounded(void **state)
{
    (void)state;
#ifdef __SANITIZE_ADDRESS__
    puts("the sanitizer's address space cannot be bounded");
    skip();
#endif
    assert_int_equal(in_child(map_too_much), 0);
}

RUN_TESTS(cmocka_unit_test(no_thread_of_a_gpu_runner_can_reach_out),
          cmocka_unit_test(without_landlock_a_gpu_runner_needs_the_owners_leave),
          cmocka_unit_test(a_cpu_runners_memory_is_bounded))
