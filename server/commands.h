/* The commands of lull-server that work on an existing project's folder. */
#pragma once

#include "common/command.h"

extern const struct command link_command, backup_command, restore_command, check_command,
    move_files_command;
