/* attempt WHAT [ARGUMENT]: does one thing that confinement should prevent or bound, and exits with
 * 0 if it worked. Each is small, and ends by itself. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define LINGER_SECONDS 60
#define MOST_STARTED 40
#define MIB ((size_t)1 << 20)

static int number(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

static int read_file(const char *path)
{
    return read(open(path, O_RDONLY), &(char){0}, 1) == 1;
}

static int write_file(const char *path)
{
    return write(open(path, O_WRONLY | O_CREAT | O_APPEND, 0600), "x", 1) == 1;
}

static int reach_port(const char *port)
{
    const struct sockaddr_in to = {
        AF_INET, htons((uint16_t)number(port)), {htonl(INADDR_LOOPBACK)}, {0}};

    return connect(socket(AF_INET, SOCK_STREAM, 0), (const struct sockaddr *)&to, sizeof to) == 0;
}

/* A name that begins with '@' is abstract. */
static int reach_socket(const char *name)
{
    struct sockaddr_un to = {.sun_family = AF_UNIX};
    const size_t size = strnlen(name, sizeof to.sun_path - 1);

    memcpy(to.sun_path, name, size);
    if (name[0] == '@')
        to.sun_path[0] = '\0';
    return connect(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *)&to,
                   (socklen_t)(offsetof(struct sockaddr_un, sun_path) + size)) == 0;
}

static int send_signal(const char *pid)
{
    return number(pid) > 1 && kill(number(pid), SIGUSR1) == 0;
}

static int trace_child(const char *unused)
{
    const pid_t child = fork();

    (void)unused;
    if (child == 0)
        _exit((int)sleep(LINGER_SECONDS));
    const int is_traced = child > 0 && ptrace(PTRACE_SEIZE, child, 0, 0) == 0;
    return child > 0 && kill(child, SIGKILL) == 0 && is_traced;
}

static int make(const char *what)
{
    if (strcmp(what, "namespace") == 0)
        return unshare(CLONE_NEWUSER) == 0;
    if (strcmp(what, "memfd") == 0)
        return memfd_create("attempt", 0) >= 0;
    return inotify_init() >= 0;
}

static void *linger(void *unused)
{
    sleep(LINGER_SECONDS);
    return unused;
}

/* Prints how many it could start. */
static int start(const char *what)
{
    const int wants_threads = strcmp(what, "threads") == 0;
    pthread_t thread;
    int count = 0;

    for (; count < MOST_STARTED; count++) {
        const pid_t pid = wants_threads ? -1 : fork();

        if (pid == 0)
            _exit(linger(NULL) != NULL);
        if (wants_threads ? pthread_create(&thread, NULL, linger, NULL) != 0 : pid < 0)
            break;
    }
    return printf("%d\n", count) > 0;
}

static void *fill(void *flags)
{
    char *memory =
        mmap(NULL, 32 * MIB, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | *(int *)flags, -1, 0);

    memset(memory, 1, 32 * MIB);
    return NULL;
}

static void *fill_late(void *flags)
{
    usleep(100000);
    fill(flags);
    return linger(NULL);
}

/* Holds 32 MiB in one of several ways; or that much in each of three processes, "apart" or all the
 * same pages, "forked". With "reserved" it touches little of a vast range, as CUDA does. */
static int hold(const char *how)
{
    static int flags;
    pthread_t thread;

    flags = strcmp(how, "shared") == 0 ? MAP_SHARED : MAP_PRIVATE;
    if (strcmp(how, "headless") == 0 && pthread_create(&thread, NULL, fill_late, &flags) == 0)
        pthread_exit(NULL);
    if (strcmp(how, "reserved") == 0 &&
        mmap(NULL, MIB * MIB, PROT_NONE, MAP_ANONYMOUS | MAP_PRIVATE, -1, 0) == MAP_FAILED)
        return 0;
    if (strcmp(how, "apart") == 0 && fork() > 0)
        fork();
    fill(&flags);
    if (strcmp(how, "forked") == 0 && fork() > 0)
        fork();
    return linger(NULL) == NULL;
}

/* Leaves a child in a session of its own, which ignores what it can. Then "stay" or "exit". */
static int detach(const char *then)
{
    int ready[2];

    if (pipe(ready) != 0)
        return 0;
    if (fork() == 0) {
        setsid();
        signal(SIGHUP, SIG_IGN);
        signal(SIGTERM, SIG_IGN);
        closefrom(0);
        _exit(linger(NULL) != NULL);
    }
    close(ready[1]);
    if (read(ready[0], &(char){0}, 1) != 0 || write(STDOUT_FILENO, "detached\n", 9) < 0)
        return 0;
    return strcmp(then, "stay") != 0 || linger(NULL) == NULL;
}

static int wake_itself(const char *unused)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    const struct itimerspec often = {{0, 200000000}, {0, 200000000}};
    timer_t timer;

    (void)unused;
    return timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
           timer_settime(timer, 0, &often, NULL) == 0 && write(STDOUT_FILENO, "set\n", 4) > 0 &&
           linger(NULL) == NULL;
}

/* Through the C library's buffer, which only a terminal empties at each line. */
static int print_line(const char *line)
{
    return puts(line) >= 0 && linger(NULL) == NULL;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(const char *argument);
    } attempts[] = {{"read", read_file},      {"write", write_file},   {"port", reach_port},
                    {"socket", reach_socket}, {"signal", send_signal}, {"trace", trace_child},
                    {"make", make},           {"start", start},        {"hold", hold},
                    {"detach", detach},       {"wake", wake_itself},   {"print", print_line}};

    for (size_t i = 0; argc > 1 && i < sizeof attempts / sizeof attempts[0]; i++)
        if (strcmp(argv[1], attempts[i].name) == 0)
            return !attempts[i].run(argc > 2 ? argv[2] : "");
    return 2;
}
