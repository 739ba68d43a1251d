/* The system calls that a program may make. Any other fails as if the kernel lacked it. */
#pragma once

#include "common/error.h"

bool program_filter_calls(struct error *err);
