/* Command lines. A program lists its commands and their flags in a table; this parses, prints
 * the help, reports the error and picks the exit status (0 done, 1 failed, 2 wrong usage). */
#pragma once

#include "common/error.h"

#define COMMAND_MAX_WORDS 2048 /* flags, of which a table may need one a column; not operands */

struct flag {
    const char *name;  /* without the dashes */
    const char *value; /* what the help calls its value; NULL for a switch */
    const char *help;
    bool repeats;
};

struct given_flag {
    const struct flag *flag;
    const char *value;
};

/* What was typed. The strings are argv's. */
struct arguments {
    const char **operands; /* NULL after the last */
    int operand_count;
    struct given_flag flags[COMMAND_MAX_WORDS];
    int flag_count;
};

struct command {
    const char *name;
    const char *operands; /* as the help shows them */
    int least_operands, most_operands;
    const char *help;         /* its first line goes in the list of commands */
    const struct flag *flags; /* ended by an empty one; may be NULL */
    bool (*run)(const struct arguments *arguments, struct error *err);
};

struct program {
    const char *name;
    const char *help;
    const struct flag *flags; /* allowed anywhere, with every command */
    const struct command *commands;
    size_t command_count;
};

int command_main(const struct program *program, int argc, char **argv);

/* For a command that passes on another program's exit status, if it succeeds itself. */
void command_set_status(int status);
/* The same for a program that a signal would have ended. */
void command_end_by_signal(int number);

bool flag_given(const struct arguments *arguments, const char *name);
/* NULL if the flag was not given. */
const char *flag_value(const struct arguments *arguments, const char *name);
bool flag_required(const struct arguments *arguments, const char *name, const char **value,
                   struct error *err);
/* Leaves *number alone if the flag was not given. */
bool flag_number(const struct arguments *arguments, const char *name, int64_t least,
                 int64_t greatest, int64_t *number, struct error *err);
/* Prints a line of data on stdout, with strangers' text made safe for a terminal. */
void command_print(const char *format, ...) PRINTF_LIKE(1);
