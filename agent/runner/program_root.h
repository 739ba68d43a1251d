/* The file system that a program sees: a new root that holds only what it needs. */
#pragma once

#include "agent/runner/program_init.h"

#define ROOT_APP "/app"
#define ROOT_SCRATCH "/scratch"

/* Builds it, leaves the old one behind, and goes to the scratch folder. */
bool root_enter(const struct init_setup *setup, struct error *err);
