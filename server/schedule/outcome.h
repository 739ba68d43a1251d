/* Closing a unit: its event in the feed, and what its tasks' devices earn by it. */
#pragma once

#include "server/schedule/hearing.h"

bool outcome_record(struct hearing *hearing, struct verdict verdict, struct error *err);
