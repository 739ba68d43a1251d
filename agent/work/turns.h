/* Sharing a device between projects. Each has a turn there: the time that it has had, over its
 * share. The lowest goes next. These need the lock. */
#pragma once

#include "agent/work/agent.h"

void turns_charge(struct project *project, const struct station *station, int64_t duration_ms);
/* Whether `a` goes before `b`. The project that is `running` there, which may be NULL, keeps the
 * device a while longer, since a change of runner takes about a second. */
bool turns_prefer(const struct project *a, const struct project *b, const struct station *station,
                  const struct project *running);
