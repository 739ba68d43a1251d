#include "common/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(struct error *err, const char *format, va_list arguments)
{
    const size_t used = strlen(err->message);

    vsnprintf(err->message + used, sizeof err->message - used, format, arguments);
}

void error_append(struct error *err, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    append(err, format, arguments);
    va_end(arguments);
}

void error_record(struct error *err, enum error_code code, const char *format, ...)
{
    /* Built apart, since an argument may be the old message. */
    struct error fresh = {.code = code};
    va_list arguments;

    va_start(arguments, format);
    append(&fresh, format, arguments);
    va_end(arguments);
    *err = fresh;
}

void error_record_errno(struct error *err, const char *format, ...)
{
    const int cause = errno;
    va_list arguments;

    *err = (struct error){.code = cause == ENOENT ? ERR_NOT_FOUND : ERR_SYSTEM};
    va_start(arguments, format);
    append(err, format, arguments);
    va_end(arguments);
    error_append(err, ": %s", strerror(cause));
}

void error_record_prefix(struct error *err, const char *format, ...)
{
    struct error fresh = {.code = err->code, .culprit = err->culprit};
    va_list arguments;

    va_start(arguments, format);
    append(&fresh, format, arguments);
    va_end(arguments);
    error_append(&fresh, ": %s", err->message);
    *err = fresh;
}
