#include "agent/os/wake.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "common/file.h"

bool wake_open(struct wake *wake, struct error *err)
{
    wake->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return wake->fd >= 0 || error_errno(err, "cannot make an event descriptor");
}

void wake_close(struct wake *wake)
{
    file_close(&wake->fd);
}

void wake_up(const struct wake *wake)
{
    eventfd_write(wake->fd, 1);
}

bool wake_await(const struct wake *wake, int timeout_ms)
{
    eventfd_t count;

    poll(&(struct pollfd){wake->fd, POLLIN, 0}, 1, timeout_ms);
    return eventfd_read(wake->fd, &count) == 0;
}
