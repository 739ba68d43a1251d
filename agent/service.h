/* The system service: an agent that runs as its own user, in a folder that others may only enter.
 * There is one if that folder exists. */
#pragma once

#include "common/file.h"

#define SERVICE_FOLDER "/var/lib/lull-agent"
#define SERVICE_START "sudo systemctl start lull-agent"
#define SERVICE_RESTART "sudo systemctl restart lull-agent"
#define SERVICE_DIR_HELP "the agent's folder (the service's, or else ~/.local/share/lull)"

/* LULL_SERVICE_DIR moves it. */
const char *service_folder(void);
bool service_exists(void);
bool service_has_folder(const char *folder);
/* Whether it is running, with a project joined. */
bool service_is_at_work(void);

/* Keeps the command line, for service_advise_sudo. */
void service_note_command(char *const *argv);
/* Says that this user may not steer the agent in that folder, and what to run. Returns false. */
bool service_advise_sudo(const char *folder, struct error *err);
