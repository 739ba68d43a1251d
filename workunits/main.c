#include "workunits/commands.h"

int main(int argc, char **argv)
{
    const struct command commands[] = {keygen_command, login_command,   build_command,
                                       test_command,   publish_command, submit_command,
                                       status_command, results_command};
    const struct program program = {
        "lull", "Builds, signs and publishes apps, submits units, and fetches their results.", NULL,
        commands, COUNT_OF(commands)};

    return command_main(&program, argc, argv);
}
