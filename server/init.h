/* `lull-server init`: a new project's folder. */
#pragma once

#include "common/command.h"

bool init_project(const struct arguments *arguments, struct error *err);
