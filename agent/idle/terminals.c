#include "agent/idle/terminals.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"

/* The consoles that function keys reach. */
#define USUAL_CONSOLES 12
/* Linux allows 4096 unless told otherwise, and gives out the lowest free number. */
#define PTYS_MOST 65536

/* A look gets one share of the other terminals for each SHARE_MS since the one before. */
#define SHARE_MS 40
#define SHARES_MOST 8
#define CONSOLES_PER_SHARE 2
#define PTYS_PER_SHARE 64
#define PTY_ENTRY_BYTES 24

#define OLDEST_S (INT64_C(1) << 40)

struct look {
    struct terminals *terminals;
    int64_t now_ms, wall_ms;
    int shares;
};

/* The number that is all of `digits`, or -1. */
static int read_number(const char *digits)
{
    const size_t size = strspn(digits, "0123456789");

    return size > 0 && size < 8 && !digits[size] ? (int)strtol(digits, NULL, 10) : -1;
}

static int64_t age_ms(struct timespec access, int64_t wall_ms)
{
    const int64_t seconds = LESSER(GREATER(access.tv_sec, -OLDEST_S), OLDEST_S);

    /* A time in the future tells nothing, so the owner gets the benefit of the doubt. */
    return GREATER(wall_ms - seconds * 1000 - access.tv_nsec / 1000000, 0);
}

/* Returns whether the terminal exists. */
static bool check(const struct look *look, int folder_fd, const char *prefix, const char *entry,
                  uint32_t *stamp)
{
    struct terminals *terminals = look->terminals;
    struct stat status;

    if (fstatat(folder_fd, entry, &status, 0) != 0)
        return false;
    const uint64_t access_ns =
        (uint64_t)status.st_atim.tv_sec * 1000000000 + (uint64_t)status.st_atim.tv_nsec;
    const uint32_t seen = (uint32_t)(access_ns % UINT32_MAX) + 1;
    if (seen == *stamp)
        return true;
    *stamp = seen;
    const int64_t input_ms =
        look->now_ms - (terminals->has_looked ? 0 : age_ms(status.st_atim, look->wall_ms));
    if (input_ms >= terminals->input_ms) {
        terminals->input_ms = input_ms;
        snprintf(terminals->name, sizeof terminals->name, "%s%.16s", prefix, entry);
    }
    return true;
}

static void check_console(const struct look *look, int dev_fd, int number)
{
    struct terminals *terminals = look->terminals;
    const uint64_t bit = UINT64_C(1) << number;

    if (check(look, dev_fd, "", word_printf("tty%d", number).text,
              &terminals->console_stamps[number]))
        terminals->consoles_present |= bit;
    else
        terminals->consoles_present &= ~bit;
}

static void check_consoles(const struct look *look, int dev_fd)
{
    struct terminals *terminals = look->terminals;
    const int others = TERMINALS_CONSOLES - USUAL_CONSOLES;
    const int turns = terminals->has_looked ? look->shares * CONSOLES_PER_SHARE : others;
    const int last =
        text_starts_with(terminals->name, "tty") ? read_number(terminals->name + 3) : 0;

    if (last > USUAL_CONSOLES && last <= TERMINALS_CONSOLES)
        check_console(look, dev_fd, last);
    for (int number = 1; number <= USUAL_CONSOLES; number++)
        check_console(look, dev_fd, number);
    for (int i = 0; i < turns; i++) {
        check_console(look, dev_fd, USUAL_CONSOLES + 1 + terminals->console_turn);
        terminals->console_turn = (terminals->console_turn + 1) % others;
    }
}

/* Only numbers count: ptmx is the far end, whose access time moves with output. A stamp outlives
 * its terminal, since the next one with that number is born with another access time. */
static bool check_pty(const struct look *look, int pts_fd, const char *entry)
{
    struct terminals *terminals = look->terminals;
    const int number = read_number(entry), had = terminals->pty_capacity;

    if (number < 0 || number >= PTYS_MOST)
        return false;
    if (number >= had) {
        terminals->pty_capacity = (number / 256 + 1) * 256;
        terminals->pty_stamps =
            memory_resize(terminals->pty_stamps, terminals->pty_capacity, sizeof(uint32_t));
        memset(terminals->pty_stamps + had, 0, (terminals->pty_capacity - had) * sizeof(uint32_t));
    }
    return check(look, pts_fd, "pts/", entry, &terminals->pty_stamps[number]);
}

/* Returns whether the listing goes on. readdir would fetch a thousand entries at a time. */
static bool check_pty_share(const struct look *look, int pts_fd)
{
    struct terminals *terminals = look->terminals;
    _Alignas(struct dirent64) char entries[PTYS_PER_SHARE * PTY_ENTRY_BYTES];

    for (size_t room = sizeof entries; room >= 2 * PTY_ENTRY_BYTES;) {
        const ssize_t size = getdents64(pts_fd, entries, room);

        if (size <= 0)
            return false;
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);

            terminals->ptys_this_round += check_pty(look, pts_fd, entry->d_name);
            terminals->pty_offset = entry->d_off;
            at += entry->d_reclen;
        }
        room -= (size_t)size;
    }
    return true;
}

static void check_ptys(const struct look *look, int pts_fd)
{
    struct terminals *terminals = look->terminals;
    int shares = terminals->has_looked ? look->shares : 2 * PTYS_MOST / PTYS_PER_SHARE;

    if (terminals->pty_count >= PTYS_PER_SHARE / 2 && text_starts_with(terminals->name, "pts/"))
        check_pty(look, pts_fd, word_printf("%s", terminals->name + 4).text);
    if (terminals->pty_offset)
        lseek(pts_fd, terminals->pty_offset, SEEK_SET);
    while (check_pty_share(look, pts_fd))
        if (--shares == 0)
            return;
    terminals->pty_count = terminals->ptys_this_round;
    terminals->ptys_this_round = 0;
    terminals->pty_offset = 0;
}

void terminals_look(struct terminals *terminals, const char *root, int64_t now_ms, int64_t wall_ms)
{
    const int64_t shares = (now_ms - terminals->looked_ms) / SHARE_MS;
    const struct look look = {terminals, now_ms, wall_ms, LESSER(GREATER(shares, 1), SHARES_MOST)};
    int dev_fd = open(path_printf("%s/dev", root).text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int pts_fd = dev_fd < 0 ? -1 : openat(dev_fd, "pts", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (!terminals->has_looked)
        terminals->input_ms = INT64_MIN;
    terminals->count = -1;
    if (dev_fd >= 0) {
        check_consoles(&look, dev_fd);
        if (terminals->consoles_present)
            terminals->count = __builtin_popcountll(terminals->consoles_present);
    }
    if (pts_fd >= 0) {
        check_ptys(&look, pts_fd);
        terminals->count = GREATER(terminals->count, 0) + terminals->pty_count;
    }
    terminals->has_looked = true;
    terminals->looked_ms = now_ms;
    file_close(&pts_fd);
    file_close(&dev_fd);
}

void terminals_free(struct terminals *terminals)
{
    free(terminals->pty_stamps);
    *terminals = (struct terminals){0};
}
