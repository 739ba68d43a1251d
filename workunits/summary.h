/* A batch, as the API describes it, in a few lines for people. */
#pragma once

#include "common/json.h"

void summary_print(const json_t *batch);
