/* What "lull submit --dry-run" prints: the first and last units, as the server would store them. */
#pragma once

#include "workunits/lineup.h"

/* The lineup must have been checked. */
bool dry_run_show(struct lineup *lineup, bool as_json, struct error *err);
