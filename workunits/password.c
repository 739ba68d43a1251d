#include "workunits/password.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "common/file.h"

#define PASSWORD_MAX_BYTES 1024

static struct termios terminal_before;

static void restore_and_die(int number)
{
    tcsetattr(STDIN_FILENO, TCSANOW, &terminal_before);
    signal(number, SIG_DFL);
    raise(number);
}

static bool read_password(const char *prompt, struct text *password, struct error *err)
{
    const bool at_terminal = tcgetattr(STDIN_FILENO, &terminal_before) == 0;
    char line[PASSWORD_MAX_BYTES + 2];

    if (at_terminal) {
        struct termios unseen = terminal_before;

        unseen.c_lflag = (unseen.c_lflag & ~(tcflag_t)ECHO) | ECHONL;
        signal(SIGINT, restore_and_die);
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &unseen);
        fprintf(stderr, "%s: ", prompt);
    }
    if (fgets(line, sizeof line, stdin))
        text_add(password, line, strcspn(line, "\r\n"));
    explicit_bzero(line, sizeof line);
    if (at_terminal) {
        tcsetattr(STDIN_FILENO, TCSANOW, &terminal_before);
        signal(SIGINT, SIG_DFL);
    }
    if (password->size > PASSWORD_MAX_BYTES)
        return error_set(err, ERR_INVALID, "a password has at most %d bytes", PASSWORD_MAX_BYTES);
    return password->size > 0 ||
           error_set(err, ERR_INVALID,
                     "no password was given, at the terminal or on standard input");
}

bool password_for_key(const char *path, struct text *password, struct error *err)
{
    return read_password(path_printf("The password of %s", path).text, password, err) ||
           error_prefix(err, "%s is encrypted", path);
}

bool password_choose(struct text *password, struct error *err)
{
    struct text again = {0};

    if (!read_password("A password for the new key", password, err)) {
        error_append(err, "; --no-password leaves the key unencrypted");
        return false;
    }
    const bool ok =
        !isatty(STDIN_FILENO) || (read_password("The same again", &again, err) &&
                                  (text_equal(again.bytes, password->bytes) ||
                                   error_set(err, ERR_INVALID, "the passwords differ")));
    text_free(&again);
    return ok;
}
