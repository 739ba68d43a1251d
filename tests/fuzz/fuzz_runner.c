/* The packets on a runner's channel, both ways, over a pair of sockets within this process. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/runner/job.h"
#include "common/collector.h"
#include "common/gpu_sample.h"
#include "common/protocol.h"
#include "common/runner_client.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/sample.h"

static void open_channel(int ends[2])
{
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0);
}

/* A line is a packet. One that begins "*" is padded with as many KiB as its next byte says. */
static void send_line(int channel, struct input line)
{
    static unsigned char packet[PACKET_MAX_BYTES + 2 * KIB];
    size_t size = 0;

    if (line.size && line.bytes[0] == '*') {
        input_byte(&line);
        size = input_byte(&line) * KIB;
    }
    size = LESSER(size + line.size, sizeof packet);
    input_bytes(&line, packet, size);
    REQUIRE(write(channel, packet, size) == (ssize_t)size);
}

static void check_pulse(const struct runner_event *event)
{
    REQUIRE(event->pulse_count <= RUNNER_MAX_LANES && event->width >= 1 &&
            event->width <= RUNNER_MAX_LANES && event->room >= 0 &&
            event->room <= RUNNER_MAX_LANES);
    for (const struct job_pulse *pulse = event->pulses; pulse < event->pulses + event->pulse_count;
         pulse++)
        REQUIRE(pulse->fraction >= 0 && pulse->fraction <= 1 && pulse->launch_ms >= 0 &&
                pulse->launch_ms <= DURATION_MAX_MS && pulse->quiet_ms >= 0 &&
                pulse->quiet_ms <= DURATION_MAX_MS);
}

/* Does what the agent does with it. False where the agent would stop the runner. */
static bool take_event(const struct runner_event *event, struct collector *collector,
                       struct error *err)
{
    switch (event->kind) {
    case RUNNER_LOADED:
        REQUIRE(event->variable_bytes >= 0 &&
                checkpoint_half_bytes(sample_manifest(), collector->unit, event->variable_bytes) >
                    0);
        return true;
    case RUNNER_PULSE:
        check_pulse(event);
        return true;
    case RUNNER_DATA:
        return collector_add(collector, event->bytes, event->size, err);
    case RUNNER_DONE:
        REQUIRE(event->run_ms >= 0 && event->run_ms <= DURATION_MAX_MS);
        if (!collector_finish(collector, err))
            return false;
        check_outputs(collector->app, collector->unit, &collector->packed);
        return true;
    default:
        REQUIRE(event->kind != RUNNER_QUIET &&
                (event->kind != RUNNER_FAILED || err->code == ERR_UNIT));
        return true;
    }
}

static bool hear_runner(const struct unit *unit, struct input input)
{
    static struct runner runner; /* it has no process, so nothing is ever signalled */
    struct collector collector;
    struct runner_event event;
    struct error err = {0};
    bool ok = true;
    int ends[2];

    open_channel(ends);
    runner.channel = ends[0];
    runner.output_fd = -1;
    runner.holds_app = input.size % 2;
    collector_start(&collector, &sample_manifest()->app, unit,
                    path_join(fuzz_folder(), "out-").text);
    while (ok && input.size) {
        send_line(ends[1], input_line(&input));
        ok = runner_next(&runner, -1, INT64_MAX, &event, &err) &&
             take_event(&event, &collector, &err);
    }
    REQUIRE(ok || err.code == ERR_UNIT || err.code == ERR_SYSTEM);
    runner_stop(&runner);
    collector_free(&collector);
    file_close(&runner.channel);
    close(ends[1]);
    return ok;
}

static bool hear_of_small_unit(struct input input)
{
    const struct unit unit = sample_unit(2);

    return hear_runner(&unit, input);
}

/* One of its outputs goes to a file. */
static bool hear_of_large_unit(struct input input)
{
    const struct unit unit = sample_unit(1280);

    return hear_runner(&unit, input);
}

static bool hear_watcher(struct input input)
{
    static struct gpu_sample sample, again;
    json_t *json = input_json(input);

    if (!json)
        return false;
    gpu_sample_from_json(json, &sample);
    REQUIRE(sample.process_count <= GPU_MOST_PROCESSES && sample.load_count <= GPU_MOST_PROCESSES);
    json_t *first = gpu_sample_to_json(&sample);
    gpu_sample_from_json(first, &again);
    json_t *second = gpu_sample_to_json(&again);
    REQUIRE(json_equal(first, second));
    json_decref(json);
    json_decref(first);
    json_decref(second);
    return true;
}

static void check_job(struct job *job, const struct packet *packet, int sent_count)
{
    const struct manifest *manifest = sample_manifest();
    const int64_t half_bytes = job->store.half_bytes;
    int count = 0;

    check_unit(&manifest->app, &job->unit);
    /* Otherwise a checkpoint would be written past its half. */
    REQUIRE(!half_bytes || (half_bytes >= checkpoint_half_bytes(manifest, &job->unit, 0) &&
                            store_half_offset(&job->store, 1) % STORE_ALIGNMENT == 0));
    /* Each descriptor that came has exactly one owner. */
    for (int i = 0; i < APP_MAX_BUFFERS; i++)
        count += job->fds[i] >= 0 && close(job->fds[i]) == 0;
    count += half_bytes && close(job->store.fd) == 0;
    REQUIRE(count == sent_count && packet->fd_count == 0);
}

/* A digit for how many descriptors come with a job, and then its JSON. */
static bool hear_agent(struct input input)
{
    static struct packet packet;
    const int count = input_byte(&input) % 4;
    json_t *json = input_json(input);
    struct error err = {0};
    struct job job = {0};
    int ends[2];

    if (!json)
        return false;
    open_channel(ends);
    const int fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    REQUIRE_OK(channel_send(ends[0], PACKET_RUN, json, (int[]){fd, fd, fd}, count, &err), err);
    REQUIRE_OK(channel_receive(ends[1], true, &packet, &err), err);
    REQUIRE(packet.kind == PACKET_RUN && packet.fd_count == count);
    const bool ok = fuzz_outcome(job_read(sample_manifest(), &packet, &job, &err), &err);
    if (ok)
        check_job(&job, &packet, count);
    packet_clear(&packet);
    close(fd);
    close(ends[0]);
    close(ends[1]);
    return ok;
}

bool fuzz_one(struct input input)
{
    static const struct choice choices[] = {{'s', hear_of_small_unit},
                                            {'l', hear_of_large_unit},
                                            {'w', hear_watcher},
                                            {'j', hear_agent}};

    return input_choose(input, choices, COUNT_OF(choices));
}
