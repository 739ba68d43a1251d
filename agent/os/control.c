#include "agent/os/control.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "agent/os/wake.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/thread.h"

#define SOCKET_FILE "control.sock"
#define OWNERS_GROUP "lull"
#define REQUEST_MAX_BYTES (4 * KIB)
#define MOST_CONNECTIONS 32
#define MOST_GROUPS 1024
#define SERVE_PATIENCE_MS 2000
#define ASK_PATIENCE_SECONDS 10
/* An agent hangs up as a job has joined, as it stops serving, and as it closes the socket. */
#define MOST_HANG_UPS 3

struct connection {
    int fd;
    int64_t until_ms;
    struct text text; /* the request, and then the reply */
    bool is_answered;
    size_t sent_bytes;
};

struct control {
    int fd;
    struct path path;
    control_handler *handler;
    void *context;
    gid_t owners_group; /* or -1 */
    struct wake stop;
    pthread_t thread;
    struct connection connections[MOST_CONNECTIONS];
    int count;
};

/* A socket's address holds about a hundred bytes, so the folder is named by a descriptor. */
static bool attach(const char *folder, bool listens, int *fd)
{
    const struct timeval patience = {.tv_sec = ASK_PATIENCE_SECONDS};
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);

    *fd = folder_fd < 0
              ? -1
              : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | (listens ? SOCK_NONBLOCK : 0), 0);
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" SOCKET_FILE, folder_fd);
    const bool ok = *fd >= 0 &&
                    setsockopt(*fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0 &&
                    setsockopt(*fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0 &&
                    (listens ? bind(*fd, (struct sockaddr *)&address, sizeof address) == 0 &&
                                   chmod(address.sun_path, 0666) == 0 && listen(*fd, 64) == 0
                             : connect(*fd, (struct sockaddr *)&address, sizeof address) == 0);
    const int cause = errno;
    file_close(&folder_fd);
    if (!ok)
        file_close(fd);
    errno = cause;
    return ok;
}

static struct caller identify(const struct control *control, int fd)
{
    struct ucred peer = {.uid = (uid_t)-1, .gid = (gid_t)-2};
    gid_t groups[MOST_GROUPS];
    socklen_t size = sizeof groups;

    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    struct caller caller = {peer.uid, peer.pid,
                            peer.uid == 0 || peer.uid == geteuid() ||
                                peer.gid == control->owners_group};
    if (!caller.is_owner && getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) == 0)
        for (size_t i = 0; i < size / sizeof *groups; i++)
            caller.is_owner |= groups[i] == control->owners_group;
    return caller;
}

static void answer(const struct control *control, struct connection *connection)
{
    const struct caller caller = identify(control, connection->fd);
    json_t *request = NULL, *reply;
    struct error err;

    if (!(connection->text.size <= REQUEST_MAX_BYTES ||
          error_set(&err, ERR_TOO_LARGE, "a request to the agent takes at most %s",
                    word_bytes(REQUEST_MAX_BYTES).text)) ||
        !json_parse(connection->text.bytes, connection->text.size, &request, &err) ||
        !control->handler(control->context, request, &caller, &reply, &err))
        reply = json_pack("{so so*}", "error", json_printable(err.message), "forbidden",
                          err.code == ERR_FORBIDDEN ? json_true() : NULL);
    text_clear(&connection->text);
    json_add_text(&connection->text, reply);
    connection->is_answered = true;
    connection->until_ms = clock_monotonic_ms() + SERVE_PATIENCE_MS;
    json_decref(request);
    json_decref(reply);
}

/* Goes as far as it can without waiting. Returns whether there is more to do. */
static bool advance(const struct control *control, struct connection *connection)
{
    char chunk[REQUEST_MAX_BYTES];

    while (!connection->is_answered) {
        const ssize_t size = read(connection->fd, chunk, sizeof chunk);

        if (size < 0)
            return errno == EAGAIN;
        text_add(&connection->text, chunk, (size_t)size);
        if (size == 0 || connection->text.size > REQUEST_MAX_BYTES)
            answer(control, connection);
    }
    const ssize_t size = write(connection->fd, connection->text.bytes + connection->sent_bytes,
                               connection->text.size - connection->sent_bytes);
    if (size < 0)
        return errno == EAGAIN;
    connection->sent_bytes += (size_t)size;
    return connection->sent_bytes < connection->text.size;
}

/* Keeps the rest in order of age. */
static void hang_up(struct control *control, int place)
{
    close(control->connections[place].fd);
    text_free(&control->connections[place].text);
    for (control->count--; place < control->count; place++)
        control->connections[place] = control->connections[place + 1];
}

static void admit(struct control *control)
{
    const int fd = accept4(control->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (fd < 0) {
        clock_sleep_ms(10); /* with no descriptor free, this would spin */
        return;
    }
    if (control->count == MOST_CONNECTIONS)
        hang_up(control, 0);
    control->connections[control->count++] =
        (struct connection){fd, .until_ms = clock_monotonic_ms() + SERVE_PATIENCE_MS};
}

static void *serve(void *context)
{
    struct control *control = context;
    struct pollfd fds[MOST_CONNECTIONS + 2] = {{control->stop.fd, POLLIN, 0},
                                               {control->fd, POLLIN, 0}};

    while (!fds[0].revents) {
        for (int i = 0; i < control->count; i++)
            fds[i + 2] = (struct pollfd){control->connections[i].fd,
                                         control->connections[i].is_answered ? POLLOUT : POLLIN, 0};
        poll(fds, (nfds_t)control->count + 2, control->count ? SERVE_PATIENCE_MS / 4 : -1);
        /* A caller that has given up has told its user that nothing was done. */
        for (int i = control->count; i-- > 0;)
            if (fds[i + 2].revents & POLLHUP ||
                (fds[i + 2].revents && !advance(control, &control->connections[i])) ||
                clock_monotonic_ms() > control->connections[i].until_ms)
                hang_up(control, i);
        if (fds[1].revents)
            admit(control);
    }
    while (control->count)
        hang_up(control, 0);
    return NULL;
}

bool control_open(const char *folder, struct control **opened, struct error *err)
{
    const struct group *group = getgrnam(OWNERS_GROUP);
    struct control control = {.path = path_join(folder, SOCKET_FILE),
                              .owners_group = group ? group->gr_gid : (gid_t)-1};

    unlink(control.path.text);
    if (!attach(folder, true, &control.fd))
        return error_errno(err, "cannot make the socket %s", control.path.text);
    if (!wake_open(&control.stop, err)) {
        close(control.fd);
        return false;
    }
    *opened = memory_copy(&control, sizeof control);
    return true;
}

void control_serve(struct control *control, control_handler *handler, void *context)
{
    control->handler = handler;
    control->context = context;
    control->thread = thread_start(serve, control);
}

void control_stop_serving(struct control *control)
{
    wake_up(&control->stop);
    pthread_join(control->thread, NULL);
    wake_await(&control->stop, 0);
}

void control_close(struct control *control)
{
    if (!control)
        return;
    unlink(control->path.text);
    wake_close(&control->stop);
    close(control->fd);
    free(control);
}

/* ERR_GONE means that the agent hung up. */
static bool exchange(int fd, const json_t *request, json_t **reply, struct error *err)
{
    struct text text = {0};
    char chunk[4096];
    ssize_t size;

    json_add_text(&text, request);
    send(fd, text.bytes, text.size, MSG_NOSIGNAL);
    shutdown(fd, SHUT_WR);
    text_clear(&text);
    while ((size = read(fd, chunk, sizeof chunk)) > 0 && text.size <= 16 * MIB)
        text_add(&text, chunk, (size_t)size);
    const bool is_late = size < 0 && errno == EAGAIN;
    const bool ok = json_parse(text.bytes, text.size, reply, err) ||
                    error_recode(err, is_late ? ERR_BUSY : ERR_GONE);
    text_free(&text);
    return ok;
}

static bool ask_once(const char *folder, const json_t *request, json_t **reply, struct error *err)
{
    int fd;

    if (!attach(folder, false, &fd)) {
        errno = errno == ECONNREFUSED ? ENOENT : errno; /* left by an agent that was killed */
        return error_errno(err, "cannot reach the agent in %s", folder);
    }
    const bool ok = exchange(fd, request, reply, err) ||
                    error_set(err, err->code,
                              "the agent in %s is not answering: it may be starting, stopping or "
                              "suspended",
                              folder);
    close(fd);
    return ok;
}

bool control_ask(const char *folder, json_t *request, json_t **reply, struct error *err)
{
    *reply = NULL;
    bool ok = ask_once(folder, request, reply, err);
    for (int i = 0; i < MOST_HANG_UPS && !ok && err->code == ERR_GONE; i++)
        ok = ask_once(folder, request, reply, err);
    json_decref(request);
    if (ok && json_has(*reply, "error")) {
        ok = error_set(err, json_has(*reply, "forbidden") ? ERR_FORBIDDEN : ERR_INVALID, "%s",
                       json_string_at(*reply, "error"));
        json_decref(*reply);
        *reply = NULL;
    }
    return ok;
}
