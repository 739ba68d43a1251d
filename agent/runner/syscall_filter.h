/* The seccomp allow-lists. Each applies to every thread of the process, for good. */
#pragma once

#include "common/error.h"

/* Any other call raises SIGSYS, and is not made. */
bool syscall_filter_for_cpu(struct error *err);
/* Any other call fails with EPERM: drivers differ, and most of what they try is optional. */
bool syscall_filter_for_gpu(struct error *err);
