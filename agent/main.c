#include <sodium.h>

#include "agent/commands.h"
#include "agent/service.h"

int main(int argc, char **argv)
{
    static const struct flag flags[] = {{"dir", "DIR", SERVICE_DIR_HELP, false}, {0}};
    const struct command commands[] = {join_command,  run_command,    status_command,
                                       pause_command, resume_command, set_command,
                                       link_command,  leave_command,  doctor_command};
    const struct program program = {"lull-agent",
                                    "Lends this machine's GPUs to the projects that you join.",
                                    flags, commands, COUNT_OF(commands)};

    service_note_command(argv);
    return sodium_init() < 0 ? 1 : command_main(&program, argc, argv);
}
