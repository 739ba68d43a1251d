#include "agent/os/store.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/ram.h"
#include "common/thread.h"

#define LARGE_BYTES (8 * MIB)
#define STAT_BLOCK_BYTES 512

static _Atomic int64_t promised_bytes;
static int64_t most_bytes;

static void find_most_bytes(void)
{
    most_bytes = ram_offered_bytes();
}

bool store_has_room(int64_t half_bytes)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, find_most_bytes);
    return promised_bytes + 2 * half_bytes <= most_bytes;
}

bool store_create(struct store *store, int64_t half_bytes, struct error *err)
{
    *store = (struct store){-1, 0};
    if (!store_has_room(half_bytes))
        return error_set(err, ERR_TOO_LARGE,
                         "they would take twice %s, and all together may have %s of memory",
                         word_bytes(half_bytes).text, word_bytes(most_bytes).text);
    store->fd = memfd_create("lull-checkpoints", MFD_CLOEXEC);
    if (store->fd < 0 || ftruncate(store->fd, STORE_ALIGNMENT + 2 * half_bytes) != 0) {
        error_record_errno(err, "cannot set memory aside");
        file_close(&store->fd);
        return false;
    }
    store->half_bytes = half_bytes;
    promised_bytes += 2 * half_bytes;
    return true;
}

static void *close_now(void *fd)
{
    close(*(int *)fd);
    free(fd);
    return NULL;
}

/* Callers hold the agent's lock, on which the owner's return may be waiting. */
static void close_soon(int fd)
{
    struct stat status;

    if (fstat(fd, &status) == 0 && status.st_blocks * STAT_BLOCK_BYTES > LARGE_BYTES)
        pthread_detach(thread_start(close_now, memory_copy(&fd, sizeof fd)));
    else
        close(fd);
}

struct store store_copy(const struct store *store)
{
    return (struct store){fcntl(store->fd, F_DUPFD_CLOEXEC, 0), store->half_bytes};
}

void store_drop_copy(const struct store *copy)
{
    close_soon(copy->fd);
}

void store_destroy(struct store *store)
{
    promised_bytes -= 2 * store->half_bytes;
    if (store->half_bytes)
        close_soon(store->fd);
    *store = (struct store){-1, 0};
}

void store_discard_file(const char *path)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    unlink(path);
    if (fd >= 0)
        close_soon(fd);
}

static struct store_header header_of(const struct store *store)
{
    struct store_header header = {0};

    if (store->half_bytes && !file_read_at(store->fd, &header, sizeof header, 0))
        return (struct store_header){0};
    return header;
}

struct checkpoint_mark store_latest(const struct store *store, int *half)
{
    const struct store_header header = header_of(store);

    *half = store_latest_half(store, &header);
    if (*half < 0)
        return (struct checkpoint_mark){0};
    /* A runner wrote it. */
    struct checkpoint_mark mark = header.marks[*half];
    mark.run_ms = LESSER(GREATER(mark.run_ms, 1), INT64_C(1) << 40);
    mark.fraction = mark.fraction >= 0 && mark.fraction <= 1 ? mark.fraction : 0;
    return mark;
}

struct checkpoint_mark store_mark_of(const struct store *store, int half)
{
    return header_of(store).marks[half];
}

void store_hold(const struct store *store, int half)
{
    const int64_t held = half + 1;

    file_write_at(store->fd, &held, sizeof held, offsetof(struct store_header, held));
}
