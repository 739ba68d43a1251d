/* What a run has printed lately, on its way from the agent through the server to `lull run`. Each
 * stream's bytes are numbered from the start of the attempt, so a repeat does no harm, and a gap
 * shows. */
#pragma once

#include "common/json.h"

#define LOG_STREAMS 2
#define LOG_PART_MOST_BYTES (256 * KIB)

extern const char *const log_stream_names[LOG_STREAMS];

struct log_part {
    int64_t offset, size;
    const char *bytes;
};

struct log_piece {
    int64_t task;
    int64_t attempt; /* from 1; it rises each time that the program is started */
    bool is_paused;
    struct log_part parts[LOG_STREAMS];
};

json_t *log_piece_to_json(const struct log_piece *piece);
/* The bytes go in the arena. */
bool log_piece_from_json(const json_t *json, struct arena *arena, struct log_piece *piece,
                         struct error *err);

/* The end of a stream. Start from {0}. */
struct log_tail {
    int64_t offset;
    struct text bytes;
};

int64_t log_tail_end(const struct log_tail *tail);
/* Keeps at least the last `most_bytes`, and under twice that. After a gap it begins anew. */
void log_tail_add(struct log_tail *tail, const struct log_part *part, int64_t most_bytes);
/* A copy of what it has from `offset` on. The copy begins later if those bytes have gone. */
struct log_part log_tail_read(const struct log_tail *tail, int64_t offset, int64_t most_bytes,
                              struct arena *arena);
void log_tail_clear(struct log_tail *tail);
