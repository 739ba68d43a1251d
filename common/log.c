#include "common/log.h"

#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/text.h"

static bool timestamps, never_waits;
static atomic_int dropped_count;

void log_use_timestamps(void)
{
    timestamps = true;
}

void log_never_wait(void)
{
    never_waits = true;
}

void log_line(const char *format, ...)
{
    char line[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_make_printable(line);
    if (never_waits && poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, 0) == 0) {
        dropped_count++;
        return;
    }
    const int dropped = atomic_exchange(&dropped_count, 0);
    fprintf(stderr, "%s%s%s%s\n", timestamps ? clock_format(clock_wall_ms()).text : "",
            timestamps ? " " : "",
            dropped ? word_printf("(%s lost) ", word_count(dropped, "line").text).text : "", line);
}
