/* Gives up what laying out a program's files needed. All that starts afterwards inherits that. */
#pragma once

#include "agent/runner/program_init.h"

/* The user, the capabilities, the session, the kernel's limits, and Landlock where there is one. */
bool powers_drop(const struct init_setup *setup, struct error *err);
