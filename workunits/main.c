#include "workunits/commands.h"

int main(int argc, char **argv)
{
    static const struct flag flags[] = {
        {"project", "NAME", "which of the projects that you are logged in to", false}, {0}};
    const struct command commands[] = {
        keygen_command,  login_command,       new_command,    build_command,   test_command,
        publish_command, submit_command,      status_command, results_command, export_command,
        apps_command,    certificate_command, run_command,    batch_command,   trust_command,
        token_command,   invite_command,      audit_command,  hosts_command};
    const struct program program = {
        "lull", "Builds, signs and publishes apps, submits units, and fetches their results.",
        flags, commands, COUNT_OF(commands)};

    return command_main(&program, argc, argv);
}
