/* Errors travel up in a struct that the caller owns, and are shown once, at the top. */
#pragma once

#include "common/base.h"

#define ERROR_BYTES 1024

enum error_code {
    ERR_NONE,
    ERR_USAGE,     /* the command line is wrong */
    ERR_INVALID,   /* a file, value or request is wrong */
    ERR_UNTRUSTED, /* a signature, hash or pin does not match */
    ERR_NO_LOGIN,
    ERR_FORBIDDEN,
    ERR_NOT_FOUND,
    ERR_CONFLICT,
    ERR_GONE,
    ERR_TOO_LARGE,
    ERR_BUSY,    /* try again later */
    ERR_NETWORK, /* no answer came */
    ERR_STORE,   /* the database failed */
    ERR_SYSTEM,  /* this machine failed */
    ERR_UNIT,    /* the unit or its app failed, and would on any host */
};

struct error {
    enum error_code code;
    char message[ERROR_BYTES];
    const void *culprit; /* the piece of input at fault, or NULL. It is compared, and never read */
};

void error_record(struct error *err, enum error_code code, const char *format, ...) PRINTF_LIKE(3);
void error_record_errno(struct error *err, const char *format, ...) PRINTF_LIKE(2);
void error_record_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2);
void error_append(struct error *err, const char *format, ...) PRINTF_LIKE(2);

/* These yield false, for `return error_set(...)`. They are macros so that analysers see that. */
static inline bool error_failed(void)
{
    return false;
}
#define error_set(...) (error_record(__VA_ARGS__), error_failed())
/* Ends the message with errno's text. ENOENT gives ERR_NOT_FOUND, the rest ERR_SYSTEM. */
#define error_errno(...) (error_record_errno(__VA_ARGS__), error_failed())
/* Puts "where: " before the message. */
#define error_prefix(...) (error_record_prefix(__VA_ARGS__), error_failed())

/* The first to be blamed is the innermost, and stays. */
static inline bool error_blame(struct error *err, const void *culprit)
{
    err->culprit = err->culprit ? err->culprit : culprit;
    return false;
}

static inline bool error_recode(struct error *err, enum error_code code)
{
    err->code = code;
    return false;
}
