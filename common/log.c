#include "common/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/text.h"

static bool timestamps;

void log_use_timestamps(void)
{
    timestamps = true;
}

void log_line(const char *format, ...)
{
    char line[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_make_printable(line);
    if (timestamps)
        fprintf(stderr, "%s %s\n", clock_format(clock_wall_ms()).text, line);
    else
        fprintf(stderr, "%s\n", line);
}
