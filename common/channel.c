#include "common/channel.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

union fd_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(PACKET_MAX_FDS * sizeof(int))];
};

static bool closed(struct error *err)
{
    return error_set(err, ERR_GONE, "the channel to the runner has closed");
}

static ssize_t send_with_fds(int channel, struct iovec parts[2], const int *fds, int fd_count)
{
    const size_t size = (size_t)fd_count * sizeof *fds;
    union fd_space space = {.bytes = {0}};
    const struct msghdr message = {.msg_iov = parts,
                                   .msg_iovlen = 2,
                                   .msg_control = &space,
                                   .msg_controllen = CMSG_SPACE(size)};

    space.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(space.bytes + CMSG_LEN(0), fds, size);
    return sendmsg(channel, &message, 0);
}

static bool send_packet(int channel, char kind, const void *bytes, size_t size, const int *fds,
                        int fd_count, struct error *err)
{
    struct iovec parts[] = {{&kind, 1}, {(void *)bytes, size}};
    ssize_t sent;

    /* The runner sends no descriptors, and so is not allowed sendmsg. */
    do
        sent = fd_count ? send_with_fds(channel, parts, fds, fd_count) : writev(channel, parts, 2);
    while (sent < 0 && errno == EINTR);
    if (sent < 0 && (errno == EPIPE || errno == ECONNRESET))
        return closed(err);
    return sent >= 0 || error_errno(err, "cannot write to the runner's channel");
}

bool channel_send(int channel, enum packet_kind kind, json_t *json, const int *fds, int fd_count,
                  struct error *err)
{
    struct text text = {0};

    json_add_text(&text, json);
    json_decref(json);
    const bool ok = send_packet(channel, (char)kind, text.bytes, text.size, fds, fd_count, err);
    text_free(&text);
    return ok;
}

bool channel_send_data(int channel, const void *bytes, size_t size, struct error *err)
{
    return send_packet(channel, PACKET_DATA, bytes, size, NULL, 0, err);
}

bool channel_receive(int channel, bool takes_fds, struct packet *packet, struct error *err)
{
    char kind = 0;
    union fd_space space = {.bytes = {0}};
    struct iovec parts[] = {{&kind, 1}, {packet->bytes, sizeof packet->bytes}};
    struct msghdr message = {.msg_iov = parts,
                             .msg_iovlen = 2,
                             .msg_control = takes_fds ? &space : NULL,
                             .msg_controllen = takes_fds ? sizeof space : 0};
    ssize_t size;

    packet->json = NULL;
    packet->fd_count = 0;
    /* A peer that closed with packets unread causes one ECONNRESET; its last words follow. */
    do
        size = recvmsg(channel, &message, MSG_CMSG_CLOEXEC);
    while (size < 0 && (errno == EINTR || errno == ECONNRESET));
    if (size <= 0)
        return closed(err);
    if (CMSG_FIRSTHDR(&message)) {
        packet->fd_count = (int)((space.header.cmsg_len - CMSG_LEN(0)) / sizeof(int));
        memcpy(packet->fds, space.bytes + CMSG_LEN(0), (size_t)packet->fd_count * sizeof(int));
    }
    packet->kind = (unsigned char)kind;
    packet->size = (size_t)size - 1;
    if (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC))
        return error_set(err, ERR_INVALID, "a packet on the runner's channel is too large");
    return kind == PACKET_DATA ||
           json_parse((char *)packet->bytes, packet->size, &packet->json, err);
}

void packet_clear(struct packet *packet)
{
    json_decref(packet->json);
    packet->json = NULL;
    while (packet->fd_count > 0)
        close(packet->fds[--packet->fd_count]);
}
