/* A descriptor that one thread makes readable, to wake another from poll. */
#pragma once

#include "common/error.h"

struct wake {
    int fd;
};

bool wake_open(struct wake *wake, struct error *err);
void wake_close(struct wake *wake);
void wake_up(const struct wake *wake);
/* Waits to be woken, for at most `timeout_ms` (-1 for ever), and resets. Returns whether it was. */
bool wake_await(const struct wake *wake, int timeout_ms);
