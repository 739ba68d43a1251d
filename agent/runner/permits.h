/* What the seccomp filters of runners and of programs are both made of. */
#pragma once

#include <seccomp.h>
#include <stddef.h>

/* A call that is allowed where (argument & mask) == value. With no mask, it always is. */
struct permit {
    int call;
    unsigned argument;
    uint64_t mask, value;
};

#define INT_BITS UINT32_MAX

/* NVIDIA's requests have the type 'F'; those of its memory module are small numbers. */
/* clang-format off */
#define PERMITS_FOR_NVIDIA                                                                         \
    {SCMP_SYS(ioctl), 1, 0xff00, 'F' << 8},                                                        \
    {SCMP_SYS(ioctl), 1, 0xfffff800, 0},                                                           \
    {SCMP_SYS(ioctl), 1, 0xfffffffc, 0x30000000}
/* clang-format on */

/* Returns 0, or a negative errno as libseccomp does. */
int permits_add(scmp_filter_ctx filter, const struct permit *permits, size_t count);
