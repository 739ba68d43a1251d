#include "workunits/progress.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/clock.h"

#define BAR_CELLS 24
#define TERMINAL_EVERY_MS 100
#define LOG_EVERY_MS 2000

void progress_show(struct progress *bar, double fraction, const char *note)
{
    struct winsize terminal = {0};
    const bool at_terminal = ioctl(STDERR_FILENO, TIOCGWINSZ, &terminal) == 0;
    const int64_t now_ms = clock_monotonic_ms();
    char cells[BAR_CELLS + 1] = "", line[256];

    /* Work that is over at once needs no bar. */
    if (!bar->drawn_ms)
        bar->drawn_ms = now_ms;
    if (now_ms - bar->drawn_ms < (at_terminal ? TERMINAL_EVERY_MS : LOG_EVERY_MS))
        return;
    bar->drawn_ms = now_ms;
    for (int i = 0; i < BAR_CELLS; i++)
        cells[i] = i < (int)(fraction * BAR_CELLS) ? '#' : '.';
    snprintf(line, sizeof line, "[%s] %3d%%  %s", cells, (int)(100 * fraction), note);
    if (at_terminal)
        line[LESSER(strlen(line), (size_t)(terminal.ws_col ? terminal.ws_col : 80) - 1)] = '\0';
    text_make_printable(line);
    fprintf(stderr, at_terminal ? "\r%s\033[K" : "%s\n", line);
    bar->is_on_screen = at_terminal;
}

void progress_clear(struct progress *bar)
{
    if (bar->is_on_screen)
        fputs("\r\033[K", stderr);
    bar->is_on_screen = false;
}
