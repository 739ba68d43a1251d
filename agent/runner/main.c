/* lull-runner: runs one bundle's units on one device, confined, and makes all of the agent's other
 * calls to the GPU's driver. It is started by lull-agent or `lull test`, and talks to them through
 * common/channel.h. */
#include <sys/socket.h>
#include <unistd.h>

#include "agent/runner/crew.h"
#include "agent/runner/program.h"
#include "agent/runner/sandbox.h"
#include "agent/runner/service.h"
#include "agent/runner/watch.h"
#include "common/command.h"

static bool check_channel(struct error *err)
{
    int type = 0;

    getsockopt(CHANNEL_FD, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return type == SOCK_SEQPACKET ||
           error_set(err, ERR_USAGE, "only lull-agent and \"lull test\" start this program");
}

static bool command_serve(const struct arguments *arguments, struct error *err)
{
    struct backend_options options = {arguments->operands[0],
                                      .accepts_weak_confinement =
                                          flag_given(arguments, "accept-weak-confinement"),
                                      .tests_itself = flag_given(arguments, "self-test"),
                                      .is_guest = flag_given(arguments, "guest")};
    int64_t threads = 1, lanes = 1, width = 1;

    if (!check_channel(err) ||
        !flag_number(arguments, "threads", 1, CPU_MAX_THREADS, &threads, err) ||
        !flag_number(arguments, "lanes", 1, RUNNER_MAX_LANES, &lanes, err) ||
        !flag_number(arguments, "width", 1, RUNNER_MAX_LANES, &width, err) ||
        !flag_number(arguments, "memory", 0, INT64_MAX / 2, &options.memory_bytes, err))
        return false;
    options.cpu_threads = (int)threads;
    options.lanes = (int)lanes;
    service_run(&options, (int)width);
}

static bool command_list(const struct arguments *arguments, struct error *err)
{
    struct device gpus[HOST_MAX_DEVICES];
    int count;

    (void)arguments;
    if (!check_channel(err))
        return false;
    if (!sandbox_follow_parent(err) || !cuda_list_devices(gpus, &count, err))
        crew_give_up(err);
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, device_to_json(&gpus[i]));
    return channel_send(CHANNEL_FD, PACKET_DEVICES,
                        json_pack("{ss so}", "version", LULL_VERSION, "devices", list), NULL, 0,
                        err);
}

static bool command_watch(const struct arguments *arguments, struct error *err)
{
    if (!check_channel(err))
        return false;
    if (sandbox_follow_parent(err))
        watch_run(arguments->operands[0], flag_given(arguments, "closely"), err);
    crew_give_up(err);
}

static bool command_program(const struct arguments *arguments, struct error *err)
{
    if (!check_channel(err))
        return false;
    if (!sandbox_follow_parent(err) ||
        !(flag_given(arguments, "check") ? program_try_confining(err) : program_supervise(err)))
        crew_give_up(err);
    _exit(0);
}

int main(int argc, char **argv)
{
    static const struct flag serve_flags[] = {
        {"threads", "N", "CPU threads to use", false},
        {"memory", "BYTES", "the most that the buffers may take", false},
        {"lanes", "N", "the most units that may ever run at once", false},
        {"width", "N", "how many may at first", false},
        {"accept-weak-confinement", NULL, "use a GPU even without Landlock", false},
        {"self-test", NULL, "first check that the GPU computes", false},
        {"guest", NULL, "use the CPU at idle priority", false},
        {0},
    };
    static const struct flag watch_flags[] = {
        {"closely", NULL, "look for new processes every 20 ms", false}, {0}};
    static const struct flag program_flags[] = {
        {"check", NULL, "only try whether this system can confine one", false}, {0}};
    static const struct command commands[] = {
        {"serve", "DEVICE", 1, 1, "Run one bundle's units on a device", serve_flags, command_serve},
        {"list", "", 0, 0, "Describe the GPUs", NULL, command_list},
        {"watch", "DEVICE", 1, 1, "Report how a GPU is being used", watch_flags, command_watch},
        {"program", "", 0, 0, "Run one executable, confined", program_flags, command_program},
    };
    static const struct program program = {
        "lull-runner",
        "Runs bundles for lull-agent and \"lull test\". People have no need to start it.", NULL,
        commands, COUNT_OF(commands)};

    return command_main(&program, argc, argv);
}
