#include "workunits/echo.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "common/file.h"
#include "common/log.h"

#define ESCAPE '\033'
#define C1_LEAD 0xc2 /* in UTF-8, before 0x80 to 0x9f */
#define LONGEST_SEQUENCE 48

void echo_start(struct echo *echo, int fd, const char *name)
{
    *echo = (struct echo){fd, name, .is_terminal = isatty(fd)};
}

void echo_rewind(struct echo *echo)
{
    echo->position = 0;
}

static bool continues_sequence(const struct text *held, char next)
{
    return held->size == 1 ? next == '['
                           : held->size < LONGEST_SEQUENCE && next && strchr("0123456789;mK", next);
}

/* Returns whether the byte has been taken. */
static bool follow_held(struct text *held, char byte, struct text *safe)
{
    const bool is_escape = held->bytes[0] == ESCAPE;
    const bool fits = is_escape ? continues_sequence(held, byte)
                                : (unsigned char)byte >= 0xa0 && (unsigned char)byte <= 0xbf;

    if (fits) {
        text_add(held, &byte, 1);
        if (is_escape && byte != 'm' && byte != 'K')
            return true;
    } else {
        held->bytes[0] = '?';
    }
    text_add(safe, held->bytes, held->size);
    text_clear(held);
    return fits || (!is_escape && (unsigned char)byte >= 0x80 && (unsigned char)byte < 0xa0);
}

static void make_safe(struct text *held, const char *bytes, size_t size, struct text *safe)
{
    for (const char *at = bytes; at < bytes + size; at++) {
        if (held->size && follow_held(held, *at, safe))
            continue;
        if (*at == ESCAPE || (unsigned char)*at == C1_LEAD)
            text_add(held, at, 1);
        else
            text_add(safe, (unsigned char)*at >= ' ' || (*at && strchr("\n\r\t\b", *at)) ? at : "?",
                     1);
    }
}

static bool show(struct echo *echo, const char *bytes, size_t size, struct error *err)
{
    struct text safe = {0};

    if (echo->is_terminal)
        make_safe(&echo->held, bytes, size, &safe);
    const bool ok = (echo->is_terminal ? file_write_all(echo->fd, text_string(&safe), safe.size)
                                       : file_write_all(echo->fd, bytes, size));

    if (!ok) {
        echo->is_unread = errno == EPIPE;
        error_record_errno(err, "cannot write the program's %s", echo->name);
    }
    text_free(&safe);
    return ok;
}

static bool show_again(struct echo *echo, struct error *err)
{
    log_line("lull: the program's %s is not the same this time. It follows from its start.",
             echo->name);
    echo->shown.size = echo->position;
    return show(echo, echo->shown.bytes, echo->position, err);
}

bool echo_add(struct echo *echo, const char *bytes, size_t size, struct error *err)
{
    size_t known = LESSER(size, echo->shown.size - echo->position);

    if (known && memcmp(echo->shown.bytes + echo->position, bytes, known) != 0) {
        if (!show_again(echo, err))
            return false;
        known = 0;
    }
    echo->position += size;
    if (known == size)
        return true;
    text_add(&echo->shown, bytes + known, size - known);
    return show(echo, bytes + known, size - known, err);
}

bool echo_has_shown(const struct echo *echo, const struct file_ref *whole)
{
    const struct hash hash = hash_bytes(text_string(&echo->shown), echo->shown.size);

    return (int64_t)echo->shown.size == whole->size_bytes && hash_equal(&hash, &whole->sha256);
}

bool echo_finish(struct echo *echo, struct error *err)
{
    return echo->position == echo->shown.size || show_again(echo, err);
}

void echo_free(struct echo *echo)
{
    text_free(&echo->shown);
    text_free(&echo->held);
}
