/* Takes a running unit's checkpoints, as often as costs it under 1%. Where the GPU has the room, a
 * large state is first copied within the GPU, which takes a millisecond for a GiB, and a thread
 * then brings that copy over while the unit goes on. Start from {0}. */
#pragma once

#include "agent/runner/image.h"

struct saver {
    struct image_subject subject;
    int64_t size_bytes;
    int64_t began_ms; /* less the work of earlier runners */
    int64_t due_ms;   /* INT64_MAX for never */

    bool uses_spare, has_thread;
    struct extent spare;
    struct stream *stream;
    struct image_draft draft;
    pthread_t thread;
    atomic_bool is_dropped, is_writing;
};

/* How long to leave between two checkpoints that each hold the unit up for `stall_ms`. */
int64_t saver_interval_ms(int64_t size_bytes, int64_t stall_ms);

/* `room_bytes` is how much more of the device's memory it may take. */
void saver_begin(struct saver *saver, const struct image_subject *subject, int64_t run_ms,
                 int64_t room_bytes);
/* The one that is due. */
bool saver_save_in_passing(struct saver *saver, struct error *err);
/* One that is complete when this returns. */
bool saver_save_now(struct saver *saver, struct error *err);
int64_t saver_run_ms(const struct saver *saver);
void saver_end(struct saver *saver);
