/* Holds the agent to the idle policy. Whichever thread has news calls warden_review, so that
 * nothing stands between the owner's return and the runner. All of these need the lock. */
#pragma once

#include "agent/work/agent.h"

void warden_review(struct agent *agent);
/* Whether a runner may be on the device, if only to test it. */
bool warden_admits(const struct station *station);
/* Has the runner finish its slices, save and go. It is killed if that takes too long. */
void warden_ask_to_leave(struct station *station, bool is_for_owner);
/* If the task must have the GPU alone, has that watched from now on. Returns whether this is new,
 * and so whether the verdict may have changed. */
bool warden_clear_way(struct station *station, const struct task *task);
/* The runner has stopped computing, and has that much to save. */
void warden_note_halt(struct station *station, int64_t saving_bytes);
/* A logind listener, for the agent. This one takes the lock. */
void warden_hear_logind(void *agent, const struct logind_view *view);
