#include "agent/os/control.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/thread.h"

#define SOCKET_FILE "control.sock"
#define REQUEST_MAX_BYTES (4 * KIB)
#define SERVE_PATIENCE_SECONDS 1
#define ASK_PATIENCE_SECONDS 10

struct control {
    int fd;
    struct path path;
    control_handler *handler;
    void *context;
    pthread_t thread;
};

/* A socket's address holds about a hundred bytes, so the folder is named by a descriptor. */
static bool attach(const char *folder, bool listens, int *fd)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);

    *fd = folder_fd < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" SOCKET_FILE, folder_fd);
    const bool ok =
        *fd >= 0 && (listens ? bind(*fd, (struct sockaddr *)&address, sizeof address) == 0 &&
                                   listen(*fd, 16) == 0
                             : connect(*fd, (struct sockaddr *)&address, sizeof address) == 0);
    const int cause = errno;
    file_close(&folder_fd);
    if (!ok)
        file_close(fd);
    errno = cause;
    return ok;
}

static void set_patience(int fd, int seconds)
{
    const struct timeval patience = {.tv_sec = seconds};

    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
}

/* Takes over `json`. */
static void send_object(int fd, json_t *json)
{
    struct text text = {0};

    json_add_text(&text, json);
    file_write_all(fd, text.bytes, text.size);
    shutdown(fd, SHUT_WR);
    text_free(&text);
    json_decref(json);
}

static bool receive_object(int fd, int64_t most_bytes, json_t **json, struct error *err)
{
    struct text text = {0};
    char chunk[4096];
    ssize_t size;

    while ((size = read(fd, chunk, sizeof chunk)) > 0 && (int64_t)text.size <= most_bytes)
        text_add(&text, chunk, (size_t)size);
    const bool ok = json_parse(text.bytes, text.size, json, err);
    text_free(&text);
    return ok;
}

static void serve_one(const struct control *control, int fd)
{
    struct ucred peer = {.uid = (uid_t)-1};
    json_t *request, *reply;
    struct error err;

    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    set_patience(fd, SERVE_PATIENCE_SECONDS);
    if (!receive_object(fd, REQUEST_MAX_BYTES, &request, &err) ||
        !control->handler(control->context, json_string_at(request, "command"),
                          peer.uid == 0 || peer.uid == geteuid(), &reply, &err))
        reply = json_pack("{so}", "error", json_printable(err.message));
    send_object(fd, reply);
    json_decref(request);
}

static void *serve(void *context)
{
    const struct control *control = context;

    for (;;) {
        const int fd = accept4(control->fd, NULL, NULL, SOCK_CLOEXEC);

        if (fd < 0 && errno == EINVAL)
            return NULL; /* control_stop has shut the socket */
        if (fd < 0) {
            clock_sleep_ms(100);
            continue;
        }
        serve_one(control, fd);
        close(fd);
    }
}

bool control_start(const char *folder, control_handler *handler, void *context,
                   struct control **started, struct error *err)
{
    struct control control = {
        .path = path_join(folder, SOCKET_FILE), .handler = handler, .context = context};

    unlink(control.path.text);
    if (!attach(folder, true, &control.fd))
        return error_errno(err, "cannot make the socket %s", control.path.text);
    *started = memory_copy(&control, sizeof control);
    (*started)->thread = thread_start(serve, *started);
    return true;
}

void control_stop(struct control *control)
{
    unlink(control->path.text);
    shutdown(control->fd, SHUT_RDWR);
    pthread_join(control->thread, NULL);
    close(control->fd);
    free(control);
}

bool control_ask(const char *folder, json_t *request, json_t **reply, struct error *err)
{
    int fd;

    *reply = NULL;
    if (!attach(folder, false, &fd)) {
        errno = errno == ECONNREFUSED ? ENOENT : errno; /* left by an agent that was killed */
        error_record_errno(err, "cannot reach the agent in %s", folder);
        json_decref(request);
        return false;
    }
    set_patience(fd, ASK_PATIENCE_SECONDS);
    send_object(fd, request);
    bool ok = receive_object(fd, 16 * MIB, reply, err) ||
              error_set(err, ERR_BUSY, "the agent in %s is not answering", folder);
    close(fd);
    if (ok && json_has(*reply, "error")) {
        ok = error_set(err, ERR_INVALID, "%s", json_string_at(*reply, "error"));
        json_decref(*reply);
        *reply = NULL;
    }
    return ok;
}
