#include "agent/runner/image.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/protocol.h"

#define WINDOW_BYTES (8 * MIB)

struct front {
    struct place place;
    uint64_t buffers; /* a bit for each that is saved */
    uint64_t variable_bytes;
    uint64_t addresses[APP_MAX_BUFFERS];
    struct hash fingerprint;
};

_Static_assert(sizeof(struct front) <= CHECKPOINT_PLACE_BYTES, "the front must fit its room");

struct window {
    unsigned char *bytes;
    void *mapping;
    size_t mapped_bytes;
};

static bool window_open(const struct store *store, int64_t offset, size_t size,
                        struct window *window, struct error *err)
{
    const int64_t skipped = offset % STORE_ALIGNMENT;

    window->mapped_bytes = (size_t)skipped + size;
    window->mapping = mmap(NULL, window->mapped_bytes, PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_POPULATE, store->fd, offset - skipped);
    if (window->mapping == MAP_FAILED)
        return error_errno(err, "cannot map the memory for checkpoints");
    window->bytes = (unsigned char *)window->mapping + skipped;
    return true;
}

static void window_close(const struct window *window)
{
    munmap(window->mapping, window->mapped_bytes);
}

static int64_t room_for(struct extent buffer)
{
    return ROUND_UP((int64_t)buffer.size_bytes, CHECKPOINT_PART_ALIGNMENT);
}

/* The sequence goes to 0 before anything else changes, and is set after everything else. */
static bool write_mark(const struct store *store, int half, struct checkpoint_mark mark,
                       struct error *err)
{
    struct window window;

    if (!window_open(store, 0, sizeof(struct store_header), &window, err))
        return false;
    volatile struct checkpoint_mark *to = &((struct store_header *)window.mapping)->marks[half];
    to->sequence = 0;
    atomic_thread_fence(memory_order_seq_cst);
    to->size_bytes = mark.size_bytes;
    to->run_ms = mark.run_ms;
    to->fraction = mark.fraction;
    atomic_thread_fence(memory_order_seq_cst);
    to->sequence = mark.sequence;
    window_close(&window);
    return true;
}

/* An earlier runner's app may have written anything there. A mark that no runner would have made is
 * erased. */
static bool read_header(const struct store *store, struct store_header *header, struct error *err)
{
    if (!file_read_at(store->fd, header, sizeof *header, 0))
        return error_errno(err, "cannot read the memory for checkpoints");
    for (int half = 0; half < 2; half++) {
        struct checkpoint_mark *mark = &header->marks[half];

        if (mark->sequence >= 0 && mark->sequence <= ID_MAX && mark->run_ms >= 0 &&
            mark->run_ms <= DURATION_MAX_MS)
            continue;
        *mark = (struct checkpoint_mark){0};
        if (!write_mark(store, half, *mark, err))
            return false;
    }
    return true;
}

/* Lays out a half that holds those buffers. */
static void plan_draft(const struct image_subject *subject, int half, uint64_t buffers,
                       struct image_draft *draft)
{
    const struct workspace *space = subject->run->space;
    const int64_t before_bytes = CHECKPOINT_PLACE_BYTES + (int64_t)subject->variables->size_bytes;

    *draft = (struct image_draft){subject->store, half, .mark.size_bytes = before_bytes,
                                  .buffers_offset =
                                      store_half_offset(&subject->store, half) + before_bytes};
    for (int i = 0; i < space->manifest->app.buffer_count; i++) {
        if (!(buffers >> i & 1))
            continue;
        draft->buffers[draft->buffer_count] =
            (struct extent){space->addresses[i],
                            (size_t)unit_buffer_bytes(&space->manifest->app, subject->unit, i)};
        draft->mark.size_bytes += room_for(draft->buffers[draft->buffer_count++]);
    }
}

static uint64_t buffers_at(const struct place *place, const struct manifest *manifest)
{
    return checkpoint_buffers(manifest) & ~place_dead_buffers(place, &manifest->app);
}

static bool open_front(const struct image_subject *subject, int half, struct window *window,
                       struct error *err)
{
    return window_open(&subject->store, store_half_offset(&subject->store, half),
                       CHECKPOINT_PLACE_BYTES + subject->variables->size_bytes, window, err);
}

bool image_begin(const struct image_subject *subject, int64_t run_ms, struct image_draft *draft,
                 struct error *err)
{
    const struct execution *run = subject->run;
    const uint64_t buffers = buffers_at(&run->place, run->space->manifest);
    struct store_header header;
    struct window window;

    if (!read_header(&subject->store, &header, err))
        return false;
    /* A hold that came too late is on an empty half, and the other is then the only whole one. */
    const int held = header.held == 2;
    const int kept = header.held && header.marks[held].sequence
                         ? held
                         : store_latest_half(&subject->store, &header);
    plan_draft(subject, kept == 0, buffers, draft);
    draft->mark.sequence = GREATER(header.marks[0].sequence, header.marks[1].sequence) + 1;
    draft->mark.run_ms = run_ms;
    draft->most_slept_ms = subject->most_slept_ms;
    draft->mark.fraction = place_fraction(&run->place);
    if (!write_mark(&subject->store, draft->half, (struct checkpoint_mark){0}, err) ||
        !open_front(subject, draft->half, &window, err))
        return false;
    struct front *front = window.mapping;
    front->place = run->place;
    front->buffers = buffers;
    front->fingerprint = subject->fingerprint;
    front->variable_bytes = subject->variables->size_bytes;
    memcpy(front->addresses, run->space->addresses, sizeof front->addresses);
    unsigned char *change = window.bytes + CHECKPOINT_PLACE_BYTES;
    memset(change, 0, subject->variables->size_bytes);
    const bool ok = variables_read_change(subject->variables, change, err);
    window_close(&window);
    return ok;
}

typedef bool piece_mover(void *context, unsigned char *bytes, struct extent piece, bool *stops,
                         struct error *err);

static bool move_buffers(const struct image_draft *draft, piece_mover *move, void *context,
                         bool *stops, struct error *err)
{
    int64_t offset = draft->buffers_offset;
    struct window window;

    for (const struct extent *at = draft->buffers; at < draft->buffers + draft->buffer_count;
         at++) {
        for (size_t done = 0; done < at->size_bytes && !*stops; done += WINDOW_BYTES) {
            const struct extent piece = {at->address + done,
                                         LESSER(at->size_bytes - done, (size_t)WINDOW_BYTES)};

            if (!window_open(&draft->store, offset + (int64_t)done, piece.size_bytes, &window, err))
                return false;
            const bool ok = move(context, window.bytes, piece, stops, err);
            window_close(&window);
            if (!ok)
                return false;
        }
        offset += room_for(*at);
    }
    return true;
}

struct saving {
    const struct backend *backend;
    struct stream *stream;
    const atomic_bool *is_dropped;
};

static bool save_piece(void *context, unsigned char *bytes, struct extent piece, bool *stops,
                       struct error *err)
{
    const struct saving *saving = context;

    *stops = saving->is_dropped && *saving->is_dropped;
    return *stops ||
           saving->backend->download(saving->stream, bytes, piece.address, piece.size_bytes, err);
}

bool image_complete(const struct image_draft *draft, const struct backend *backend,
                    struct stream *stream, const atomic_bool *is_dropped, struct error *err)
{
    bool stops = false;

    return move_buffers(draft, save_piece, &(struct saving){backend, stream, is_dropped}, &stops,
                        err) &&
           (stops || clock_slept_ms() > draft->most_slept_ms ||
            write_mark(&draft->store, draft->half, draft->mark, err));
}

struct restoring {
    const struct workspace *space;
    uint64_t moved[APP_MAX_BUFFERS]; /* where buffers were, that are now elsewhere */
    int moved_count;
    uint64_t lowest, highest;
};

static void list_moved(struct restoring *restoring, const struct front *front)
{
    restoring->lowest = UINT64_MAX;
    for (int i = 0; i < restoring->space->manifest->app.buffer_count; i++) {
        const uint64_t address = front->addresses[i];

        if (address == restoring->space->addresses[i])
            continue;
        restoring->moved[restoring->moved_count++] = address;
        restoring->lowest = LESSER(restoring->lowest, address);
        restoring->highest = GREATER(restoring->highest, address);
    }
}

/* A kernel that has stored a buffer's address would follow it to where the buffer no longer is. */
static bool holds_stale_address(const struct restoring *restoring, const unsigned char *bytes,
                                size_t size)
{
    uint64_t word;

    for (size_t at = 0; restoring->moved_count && at + sizeof word <= size; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        if (word - restoring->lowest > restoring->highest - restoring->lowest)
            continue;
        for (int i = 0; i < restoring->moved_count; i++)
            if (word == restoring->moved[i])
                return true;
    }
    return false;
}

static bool restore_piece(void *context, unsigned char *bytes, struct extent piece, bool *stops,
                          struct error *err)
{
    const struct restoring *restoring = context;
    const struct workspace *space = restoring->space;

    *stops = holds_stale_address(restoring, bytes, piece.size_bytes);
    return space->backend->upload(space->stream, piece.address, bytes, piece.size_bytes, err);
}

/* Where what was at that address is now. One past a buffer's end may also be the next's start. */
static uint64_t relocated(const struct image_subject *subject, const struct front *front,
                          uint64_t address)
{
    const struct workspace *space = subject->run->space;
    uint64_t found = address;

    for (int i = 0; i < space->manifest->app.buffer_count; i++) {
        const uint64_t size = (uint64_t)unit_buffer_bytes(&space->manifest->app, subject->unit, i),
                       offset = address - front->addresses[i];

        found = offset <= size ? space->addresses[i] + offset : found;
        if (offset < size)
            break;
    }
    return found;
}

/* In a copy of the saved change, moves the pointers that the plan sets along with their buffers, or
 * else blanks them. */
static void mend_pointers(const struct image_subject *subject, const struct front *front,
                          unsigned char *copy, bool blanks)
{
    const unsigned char *saved = (const unsigned char *)front + CHECKPOINT_PLACE_BYTES;
    const struct workspace *space = subject->run->space;
    const struct app *app = &space->manifest->app;
    uint64_t first, word;

    for (const struct step *step = app->steps; step < app->steps + app->step_count; step++) {
        for (int i = 0; step->kind == STEP_SET_SYMBOL && i < step->args->part_count; i++) {
            const struct argument *part = &step->args->parts[i];
            const int64_t at = variables_find_word(
                subject->variables,
                space->backend->locate(space->stream, step->symbol) + part->offset);

            if (part->kind != ARGUMENT_BUFFER || at < 0)
                continue;
            memcpy(&first, subject->variables->first_values + at, sizeof first);
            memcpy(&word, saved + at, sizeof word);
            word = blanks ? 0 : relocated(subject, front, word ^ first) ^ first;
            memcpy(copy + at, &word, sizeof word);
        }
    }
}

static bool restore_half(const struct image_subject *subject, int half, int64_t size_bytes,
                         const struct window *window, bool *is_unfit, struct error *err)
{
    const struct front *front = window->mapping;
    unsigned char *change =
        memory_copy(window->bytes + CHECKPOINT_PLACE_BYTES, subject->variables->size_bytes);
    struct restoring restoring = {.space = subject->run->space};
    const struct manifest *manifest = restoring.space->manifest;
    struct image_draft draft;

    plan_draft(subject, half, front->buffers, &draft);
    list_moved(&restoring, front);
    mend_pointers(subject, front, change, true);
    *is_unfit = !place_is_sound(&front->place, &manifest->app) ||
                front->buffers != buffers_at(&front->place, manifest) ||
                front->variable_bytes != subject->variables->size_bytes ||
                draft.mark.size_bytes != size_bytes ||
                !hash_equal(&front->fingerprint, &subject->fingerprint) ||
                holds_stale_address(&restoring, change, subject->variables->size_bytes);
    mend_pointers(subject, front, change, false);
    const bool ok = move_buffers(&draft, restore_piece, &restoring, is_unfit, err) &&
                    (*is_unfit || variables_write(subject->variables, change, err));
    free(change);
    if (!ok || *is_unfit)
        return ok;
    subject->run->place = front->place;
    /* The first part of any piece was timed by another runner. */
    for (int i = 0; i < front->place.depth; i++)
        subject->run->place.frames[i].is_timed = false;
    return true;
}

bool image_restore(const struct image_subject *subject, enum image_fate *fate, int64_t *run_ms,
                   struct error *err)
{
    struct store_header header;
    struct window window;
    bool is_unfit;

    *fate = IMAGE_NONE;
    if (!read_header(&subject->store, &header, err))
        return false;
    const int half = store_latest_half(&subject->store, &header);
    if (half < 0)
        return true;
    if (!open_front(subject, half, &window, err))
        return false;
    const bool ok =
        restore_half(subject, half, header.marks[half].size_bytes, &window, &is_unfit, err);
    window_close(&window);
    *fate = is_unfit ? IMAGE_UNFIT : IMAGE_RESTORED;
    *run_ms = is_unfit ? 0 : header.marks[half].run_ms;
    /* It holds nothing, but keeps a sequence from coming twice while the agent is still reading. */
    const struct checkpoint_mark erased = {.sequence = header.marks[half].sequence + 1};
    return ok && (!is_unfit || (write_mark(&subject->store, 0, (struct checkpoint_mark){0}, err) &&
                                write_mark(&subject->store, 1, erased, err)));
}
