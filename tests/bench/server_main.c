/* The load generator that server.py drives. */
#include "common/command.h"
#include "tests/bench/server_fleet.h"

#define MOST_HOSTS 10000000

static const char *const mode_names[] = {"kept", "resumed", "fresh", NULL};

static const struct flag flags[] = {
    {"hosts", "N", .help = "how many hosts ask for work"},
    {"first-host", "ID", .help = "the id of the first"},
    {"host-step", "N", .help = "from one id to the next"},
    {"in-flight", "N", .help = "how many requests may be out at once"},
    {"tasks", "N", .help = "how many tasks a sync asks for"},
    {"connection", "MODE", .help = "kept, resumed or fresh"},
    {"pause-ms", "N", .help = "after each sync"},
    {"park", NULL, .help = "wait for work, and take it only once"},
    {"wrong-unit", "N", .help = "agree on a wrong answer for this unit"},
    {0},
};

static bool read_flags(const struct arguments *arguments, struct fleet_options *options,
                       struct error *err)
{
    const char *mode = flag_value(arguments, "connection");

    if (mode && names_find(mode_names, mode) < 0)
        return error_set(err, ERR_USAGE, "--connection takes kept, resumed or fresh");
    options->mode = mode ? (enum wire_mode)names_find(mode_names, mode) : WIRE_KEPT;
    options->parks = flag_given(arguments, "park");
    return flag_number(arguments, "hosts", 1, MOST_HOSTS, &options->host_count, err) &&
           flag_number(arguments, "first-host", 1, INT32_MAX, &options->first_host_id, err) &&
           flag_number(arguments, "host-step", 1, INT32_MAX, &options->host_id_step, err) &&
           flag_number(arguments, "in-flight", 1, MOST_HOSTS, &options->wire_count, err) &&
           flag_number(arguments, "tasks", 1, 256, &options->want_tasks, err) &&
           flag_number(arguments, "pause-ms", 0, 60000, &options->pause_ms, err) &&
           flag_number(arguments, "wrong-unit", 0, INT32_MAX, &options->habits.wrong_unit, err);
}

static bool run(const struct arguments *arguments, struct error *err)
{
    const char *ledger_path = arguments->operands[2];
    struct fleet_options options = {
        .server_url = arguments->operands[0],
        .certificate_path = arguments->operands[1],
        .host_count = 2,
        .first_host_id = 1,
        .host_id_step = 1,
        .wire_count = MOST_HOSTS,
        .want_tasks = 1,
    };

    if (!read_flags(arguments, &options, err))
        return false;
    options.wire_count = LESSER(options.wire_count, options.host_count);
    options.habits.ledger = fopen(ledger_path, "ae");
    if (!options.habits.ledger)
        return error_errno(err, "cannot open %s", ledger_path);
    curl_global_init(CURL_GLOBAL_DEFAULT);
    const bool ok = fleet_run(&options, err);
    curl_global_cleanup();
    const bool is_written = fclose(options.habits.ledger) == 0;
    return ok && (is_written || error_errno(err, "cannot write %s", ledger_path));
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"run", "URL CERTIFICATE LEDGER", 3, 3,
         "Syncs until stdin ends, and prints a tally for each byte that comes on it.", flags, run},
    };
    static const struct program program = {"server-load", "Plays many hosts to a lull server.",
                                           NULL, commands, COUNT_OF(commands)};

    base_start();
    return command_main(&program, argc, argv);
}
