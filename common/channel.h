/* The packets between lull-runner and the program that started it, on the runner's descriptor 3.
 * A packet is one byte of kind and then a JSON object, or raw bytes for PACKET_DATA. Both ends
 * come from one build; docs/architecture.md lists the exchange. */
#pragma once

#include "common/json.h"

#define CHANNEL_FD 3
#define PACKET_MAX_BYTES (64 * KIB)
#define PACKET_MAX_FDS 72
/* The runner's exit status when its confinement stopped a CPU variant. */
#define RUNNER_EXIT_STOPPED 70
#define RUNNER_MAX_LANES 32
#define RUNNER_PULSE_MS 250

/* Lanes side by side keep to a quarter of the memory, since their runner is slower to free it. */
#define RUNNER_SHARED_MEMORY_PARTS 4

static inline int64_t runner_lane_bytes(int64_t memory_bytes, int64_t lanes)
{
    return lanes > 1 ? memory_bytes / RUNNER_SHARED_MEMORY_PARTS / lanes : memory_bytes;
}

enum packet_kind {
    PACKET_LOAD = 'L',     /* to the runner, with the manifest, the code and the tables */
    PACKET_RUN = 'R',      /* to the runner, with the inputs and the store */
    PACKET_PACE = 'S',     /* to the runner */
    PACKET_DEVICES = 'G',  /* the answer to "lull-runner list" */
    PACKET_GPU = 'W',      /* the answers to "lull-runner watch" */
    PACKET_CONFINED = 'C', /* the runner may now be given a bundle */
    PACKET_LOADED = 'A',   /* and now jobs */
    PACKET_PULSE = 'P',
    PACKET_OUTPUTS = 'O',
    PACKET_DATA = 'D', /* the next bytes of the outputs, in order; never spans two */
    PACKET_DONE = 'E',
    PACKET_FAILED = 'F', /* one job */
    PACKET_BROKEN = 'B', /* the runner, which then ends */
    PACKET_HALTED = 'H',
    PACKET_LEFT = 'Q',
    PACKET_PROGRAM = 'X', /* to "lull-runner program", with the job's strings */
    PACKET_PAUSE = 'Z',   /* to it, the wish; from it, the fact */
};

struct packet {
    enum packet_kind kind;
    json_t *json; /* the receiver's; packet_clear frees it and closes the descriptors */
    int fds[PACKET_MAX_FDS];
    int fd_count;
    size_t size;
    unsigned char bytes[PACKET_MAX_BYTES];
};

/* Takes over `json`. ERR_GONE means that the other end has closed. */
bool channel_send(int channel, enum packet_kind kind, json_t *json, const int *fds, int fd_count,
                  struct error *err);
bool channel_send_data(int channel, const void *bytes, size_t size, struct error *err);
/* Waits for a packet. Descriptors are accepted only if `takes_fds`. */
bool channel_receive(int channel, bool takes_fds, struct packet *packet, struct error *err);
void packet_clear(struct packet *packet);
