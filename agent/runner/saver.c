#include "agent/runner/saver.h"

#include "common/clock.h"

#define LEAST_INTERVAL_MS 3000
/* Bounds the CPU's part of the cost: copying runs at some 7 GB a second. */
#define MOST_BYTES_PER_MS 350000
/* What to expect of a copy to the host, until one has been timed. */
#define EXPECTED_BYTES_PER_MS 2000000
#define SPARE_LEAST_BYTES (16 * MIB)

int64_t saver_interval_ms(int64_t size_bytes, int64_t stall_ms)
{
    return GREATER(GREATER(LEAST_INTERVAL_MS, 100 * stall_ms), size_bytes / MOST_BYTES_PER_MS);
}

static const struct backend *backend_of(const struct saver *saver)
{
    return saver->subject.run->space->backend;
}

static void expect_first(struct saver *saver, int64_t from_ms)
{
    saver->due_ms =
        from_ms +
        saver_interval_ms(saver->size_bytes,
                          saver->uses_spare ? 0 : saver->size_bytes / EXPECTED_BYTES_PER_MS);
}

void saver_begin(struct saver *saver, const struct image_subject *subject, int64_t run_ms,
                 int64_t room_bytes)
{
    const struct manifest *manifest = subject->run->space->manifest;
    const int64_t now_ms = clock_monotonic_ms();

    saver->subject = *subject;
    saver->began_ms = now_ms - run_ms;
    saver->size_bytes =
        checkpoint_buffer_bytes(&manifest->app, subject->unit, checkpoint_buffers(manifest));
    saver->uses_spare = backend_of(saver)->capacity() && saver->size_bytes >= SPARE_LEAST_BYTES &&
                        saver->size_bytes <= room_bytes;
    saver->due_ms = INT64_MAX;
    if (subject->store.half_bytes)
        expect_first(saver, now_ms);
}

int64_t saver_run_ms(const struct saver *saver)
{
    return clock_monotonic_ms() - saver->began_ms;
}

static void drop_writing(struct saver *saver)
{
    saver->is_dropped = true;
    if (saver->has_thread)
        pthread_join(saver->thread, NULL);
    saver->has_thread = false;
    saver->is_dropped = false;
}

bool saver_save_now(struct saver *saver, struct error *err)
{
    drop_writing(saver);
    return !saver->subject.store.half_bytes ||
           (image_begin(&saver->subject, saver_run_ms(saver), &saver->draft, err) &&
            image_complete(&saver->draft, backend_of(saver), saver->subject.run->space->stream,
                           NULL, err));
}

static void *write_spare(void *context)
{
    struct saver *saver = context;
    struct error unused; /* the half stays unmarked, and the lane meets any fault of the GPU's */

    image_complete(&saver->draft, backend_of(saver), saver->stream, &saver->is_dropped, &unused);
    saver->is_writing = false;
    return NULL;
}

static bool save_through_spare(struct saver *saver, struct error *err)
{
    const struct backend *backend = backend_of(saver);
    struct stream *stream = saver->subject.run->space->stream;
    struct image_draft *draft = &saver->draft;
    uint64_t to = saver->spare.address;

    drop_writing(saver);
    if ((!saver->stream && !backend->open_stream(&saver->stream, err)) ||
        !image_begin(&saver->subject, saver_run_ms(saver), draft, err))
        return false;
    for (struct extent *at = draft->buffers; at < draft->buffers + draft->buffer_count; at++) {
        if (at->size_bytes && !backend->copy(stream, to, at->address, at->size_bytes, err))
            return false;
        at->address = to;
        to += ROUND_UP(at->size_bytes, (size_t)CHECKPOINT_PART_ALIGNMENT);
    }
    saver->is_writing = true;
    saver->has_thread = backend->finish(stream, err) &&
                        backend->start_thread(write_spare, saver, &saver->thread, err);
    return saver->has_thread;
}

static bool take_spare(struct saver *saver)
{
    struct error unused;

    saver->spare.size_bytes = (size_t)saver->size_bytes;
    saver->uses_spare =
        backend_of(saver)->allocate(saver->spare.size_bytes, &saver->spare.address, &unused);
    return saver->uses_spare;
}

bool saver_save_in_passing(struct saver *saver, struct error *err)
{
    const int64_t now_ms = clock_monotonic_ms();

    if (saver->uses_spare && !saver->spare.address && !take_spare(saver)) {
        expect_first(saver, now_ms);
        return true;
    }
    const bool ok = saver->uses_spare ? saver->is_writing || save_through_spare(saver, err)
                                      : saver_save_now(saver, err);
    saver->due_ms =
        now_ms +
        saver_interval_ms(saver->size_bytes, saver->uses_spare ? 0 : clock_monotonic_ms() - now_ms);
    return ok;
}

void saver_end(struct saver *saver)
{
    drop_writing(saver);
    if (saver->spare.address)
        backend_of(saver)->release(saver->spare);
    saver->spare = (struct extent){0};
}
