/* The agent's threads. None of these is called with the lock, except project_start. */
#pragma once

#include "agent/work/agent.h"

/* project.c. Starting also takes up the reports that an earlier run left. */
struct project *project_start(struct agent *agent, const struct membership *membership);
void project_stop(struct project *project);
void project_free(struct project *project);

/* station.c */
void station_start(struct station *station);
void station_stop(struct station *station);

/* Each of these takes a struct courier. */
void *sync_regularly(void *courier);
void *listen_for_news(void *courier);
void *fetch_tasks(void *courier);
void *upload_outputs(void *courier);
/* This one takes the agent. */
void *save_reports(void *agent);

/* After the project's threads have stopped: delivers what it quickly can, and returns the rest. */
void sync_farewell(struct project *project);
