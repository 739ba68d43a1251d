#include <stdlib.h>

#include "agent/idle/desktop/commands.h"

int main(int argc, char **argv)
{
    static const struct flag flags[] = {
        {"dir", "DIR", "an agent's folder, besides the service's (~/.local/share/lull)", false},
        {0}};
    const struct command commands[] = {report_command, check_command, autostart_command};
    const struct program program = {
        "lull-idle",
        "Tells lull-agent whether this desktop is in use. It never sees what you type.", flags,
        commands, COUNT_OF(commands)};

    /* libwayland would prefer this descriptor to the display's name, and it is good only once. */
    unsetenv("WAYLAND_SOCKET");
    return command_main(&program, argc, argv);
}
