/* Opens a source within a time limit. The libraries have none, so a thread does the waiting. */
#pragma once

#include "agent/idle/desktop/source.h"

struct trial;

struct trial *trial_start(const struct source *source);
/* Ends the trial. The link is then the caller's to close. */
bool trial_finish(struct trial *trial, void **link, struct error *err);
