/* The agent's threads. Each holds the lock except while it waits or works. */
#pragma once

#include "agent/work/agent.h"

/* project.c. Starting needs the lock, and takes up the reports and checkpoints of an earlier run.
 */
struct project *project_start(struct agent *agent, const struct membership *membership);
void project_stop(struct project *project);
void project_free(struct project *project);
/* With the lock: has all of its connections take the trust file's pins. */
void project_spread_pins(struct project *project);
/* With the lock, which it lets go of meanwhile: ends the project here for good. */
void project_retire(struct project *project);

/* Each of these takes a struct courier. */
void *sync_regularly(void *courier);
void *listen_for_news(void *courier);
void *fetch_tasks(void *courier);
void *upload_outputs(void *courier);
/* After the project's threads have stopped: delivers what it quickly can, keeps the tasks that have
 * a checkpoint on disk, and returns the rest. */
void sync_farewell(struct project *project);

/* These take a struct station. */
void *station_work(void *station);
void *lookout_watch(void *station);

/* These take the agent. */
void *save_reports(void *agent);
void *keeper_keep(void *agent);
void *scout_look(void *agent);
void *surveyor_survey(void *agent);
void *warden_guard(void *agent);

/* scout.c, with the lock. Finds or adds the device's station; NULL if there are too many. */
struct station *scout_station_for(struct agent *agent, const struct device *device);
/* Takes up the setting for the CPU's threads. */
void scout_note_cpu(struct agent *agent);
/* surveyor.c, without the lock. Reads agent.conf again; if it is wrong, the old settings stay. */
bool surveyor_take_settings(struct agent *agent, struct error *err);
