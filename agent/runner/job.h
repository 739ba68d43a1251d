/* One unit to run, as a PACKET_RUN brings it. */
#pragma once

#include "common/channel.h"
#include "common/checkpoint.h"
#include "common/probe.h"

struct job {
    struct job *next;
    int64_t id;
    struct unit unit;
    int fds[APP_MAX_BUFFERS]; /* at the inputs' places; otherwise -1 */
    struct store store;
    bool is_probed;
    struct probe_orders probe;
};

/* If it succeeds, the packet's descriptors have become the job's. */
bool job_read(const struct manifest *manifest, struct packet *packet, struct job *job,
              struct error *err);
