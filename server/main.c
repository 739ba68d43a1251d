#include <sodium.h>

#include "server/commands.h"
#include "server/init.h"
#include "server/server.h"

static bool run(const struct arguments *arguments, struct error *err)
{
    return server_run(arguments->operands[0], err);
}

int main(int argc, char **argv)
{
    static const struct flag init_flags[] = {
        {"root-key", "FILE.pub", "the public half of the root key, from \"lull keygen\"", false},
        {"url", "https://HOST:PORT", "where agents will reach this server; port 0 picks a free one",
         false},
        {"name", "TEXT", "what to call the project", false},
        {"description", "TEXT", "a sentence or two about it, for its front page", false},
        {"tls-cert", "FILE", "your own certificate and its chain, in place of a self-signed one",
         false},
        {"tls-key", "FILE", "that certificate's key", false},
        {"behind-proxy", "ADDRESSES", "speak plain HTTP to these reverse proxies, which do the TLS",
         false},
        {"listen", "ADDRESS:PORT", "where to accept connections, if not on the URL's port", false},
        {0},
    };
    const struct command commands[] = {
        {"init", "DIR", 1, 1, "Make a project's folder, with its links", init_flags, init_project},
        {"run", "DIR", 1, 1, "Serve a project, with the settings in DIR/server.conf", NULL, run},
        link_command,
        backup_command,
        restore_command,
        check_command,
        move_files_command,
    };
    const struct program program = {
        "lull-server", "Hands work to volunteers' agents, and validates what they report.", NULL,
        commands, COUNT_OF(commands)};

    return sodium_init() < 0 ? 1 : command_main(&program, argc, argv);
}
