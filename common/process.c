#include "common/process.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

bool process_start(const struct process_setup *setup, pid_t *pid, struct error *err)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;

    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, setup->output_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, setup->output_fd, STDERR_FILENO);
    if (setup->channel_fd >= 0)
        posix_spawn_file_actions_adddup2(&actions, setup->channel_fd, 3);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (setup->folder)
        posix_spawn_file_actions_addchdir_np(&actions, setup->folder);
    const int cause = posix_spawnp(pid, setup->argv[0], &actions, &attributes, (char **)setup->argv,
                                   setup->environment ? (char **)setup->environment : environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    errno = cause;
    return cause == 0 || error_errno(err, "cannot start %s", setup->argv[0]);
}

int process_wait(pid_t pid)
{
    int status = 0;

    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}

bool process_run(const char *const *argv, const char *folder, struct text *output,
                 struct error *err)
{
    char chunk[4096];
    ssize_t size;
    int ends[2];
    pid_t pid;

    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_errno(err, "cannot make a pipe");
    const bool started =
        process_start(&(struct process_setup){argv, NULL, folder, ends[1], -1}, &pid, err);
    close(ends[1]);
    while ((size = read(ends[0], chunk, sizeof chunk)) > 0)
        if (output->size < MIB)
            text_add(output, chunk, (size_t)size);
    close(ends[0]);
    return started && (process_wait(pid) == 0 || error_set(err, ERR_INVALID, "%s failed", argv[0]));
}

bool process_find_sibling(const char *name, struct path *path, struct error *err)
{
    struct path self = {{0}};

    if (readlink("/proc/self/exe", self.text, sizeof self.text - 1) < 0)
        return error_errno(err, "cannot find %s, since /proc/self/exe is unreadable", name);
    const struct path folder = path_parent(self.text);
    const char *program = strrchr(self.text, '/') + 1;
    /* Linux adds " (deleted)" to the name of a program that an upgrade has replaced. */
    const struct path installed = path_printf("%s/../libexec/%.*s/%s", folder.text,
                                              (int)strcspn(program, " "), program, name);

    *path = path_join(folder.text, name);
    if (!file_exists(path->text) && file_exists(installed.text))
        *path = installed;
    return true;
}

bool process_become_owner(const char *folder, struct error *err)
{
    struct stat status;

    if (geteuid() != 0 || stat(folder, &status) != 0 || status.st_uid == 0)
        return true;
    const struct passwd *user = getpwuid(status.st_uid);
    const gid_t group = user ? user->pw_gid : status.st_gid;
    /* Its groups may be what lets it open the GPU, or read a certificate. */
    return ((user ? initgroups(user->pw_name, group) : setgroups(0, NULL)) == 0 &&
            setgid(group) == 0 && setuid(status.st_uid) == 0) ||
           error_errno(err, "cannot act as the owner of %s", folder);
}

int64_t process_raise_file_limit(int64_t most)
{
    struct rlimit files;

    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = LESSER(files.rlim_max, (rlim_t)most);
    setrlimit(RLIMIT_NOFILE, &files);
    getrlimit(RLIMIT_NOFILE, &files);
    return (int64_t)files.rlim_cur;
}
