/* Messages for people, on stderr, one line each. Control characters never reach the terminal. */
#pragma once

#include "common/base.h"

/* Services call this once: their lines then begin with the time. */
void log_use_timestamps(void);
/* From then on, a line that stderr has no room for is dropped, and counted in the next. */
void log_never_wait(void);
void log_line(const char *format, ...) PRINTF_LIKE(1);
