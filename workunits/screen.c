#include "workunits/screen.h"

#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "common/text.h"

#define USUAL_COLUMNS 80

int screen_columns(int fd)
{
    struct winsize size = {0};

    return ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : USUAL_COLUMNS;
}

bool screen_redraws(int fd)
{
    const char *kind = getenv("TERM");

    return isatty(fd) && !(kind && text_equal(kind, "dumb"));
}

/* The text is UTF-8 whatever the user's locale, and the rest of the program keeps to "C". Where
 * the system has no such locale, each byte counts as a column. */
static size_t measure_character(const char *at, int *width)
{
    static locale_t utf8;
    wchar_t character;

    *width = 1;
    if ((unsigned char)*at < 0x80 || (!utf8 && !(utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL))))
        return 1;
    const locale_t before = uselocale(utf8);
    const size_t size = mbrtowc(&character, at, MB_LEN_MAX, &(mbstate_t){0});
    const bool is_sound = size <= MB_LEN_MAX;
    if (is_sound && wcwidth(character) >= 0)
        *width = wcwidth(character);
    uselocale(before);
    return is_sound ? size : 1;
}

static size_t measure(const char *string, int most_columns, int *columns)
{
    size_t at = 0;

    for (*columns = 0; string[at];) {
        int width;
        const size_t size = measure_character(string + at, &width);

        if (*columns + width > most_columns)
            break;
        *columns += width;
        at += size;
    }
    return at;
}

int screen_width(const char *string)
{
    int columns;

    measure(string, INT_MAX, &columns);
    return columns;
}

size_t screen_fitting_bytes(const char *string, int columns)
{
    return measure(string, columns, &(int){0});
}
