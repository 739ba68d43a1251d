#include "common/command.h"

#include <ctype.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/log.h"
#include "common/quantity.h"
#include "common/spelling.h"

struct parser {
    const struct program *program;
    const struct command *command;
    struct arguments arguments;
    bool wants_help, wants_version, flags_ended;
};

static void print_flags(FILE *out, const struct flag *flags)
{
    for (const struct flag *flag = flags; flag && flag->name; flag++) {
        const struct word form = word_printf("--%s %s", flag->name, flag->value ? flag->value : "");

        if (strlen(form.text) > 24)
            fprintf(out, "  %s\n  %-24s %s\n", form.text, "", flag->help);
        else
            fprintf(out, "  %-24s %s\n", form.text, flag->help);
    }
}

static void print_help(FILE *out, const struct program *program, const struct command *command)
{
    if (command) {
        const int summary_size = (int)strcspn(command->help, "\n");

        fprintf(out, "Usage: %s %s %s%s[OPTION]...\n%.*s.%s\n\n", program->name, command->name,
                command->operands, command->operands[0] ? " " : "", summary_size, command->help,
                command->help + summary_size);
        print_flags(out, command->flags);
        print_flags(out, program->flags);
        return;
    }
    fprintf(out, "Usage: %s COMMAND ...\n%s\n\n", program->name, program->help);
    int width = 0;
    for (size_t i = 0; i < program->command_count; i++)
        width = GREATER(width, (int)strlen(program->commands[i].name));
    for (size_t i = 0; i < program->command_count; i++)
        fprintf(out, "  %-*s  %.*s\n", width, program->commands[i].name,
                (int)strcspn(program->commands[i].help, "\n"), program->commands[i].help);
    fprintf(out, "\n\"%s COMMAND --help\" shows a command's options.\n", program->name);
}

static const struct flag *find_flag(const struct flag *flags, const char *name, size_t size)
{
    for (const struct flag *flag = flags; flag && flag->name; flag++)
        if (strlen(flag->name) == size && strncmp(flag->name, name, size) == 0)
            return flag;
    return NULL;
}

static void offer_flags(struct guess *guess, const struct flag *flags)
{
    for (const struct flag *flag = flags; flag && flag->name; flag++)
        guess_offer(guess, flag->name);
}

static bool refuse_flag(const struct parser *parser, const char *word, struct error *err)
{
    const struct word name = word_printf("%.*s", (int)strcspn(word, "="), word);
    struct guess guess = guess_among((const char *const[]){"help", "version", NULL}, name.text);

    offer_flags(&guess, parser->program->flags);
    offer_flags(&guess, parser->command ? parser->command->flags : NULL);
    error_record(err, ERR_USAGE, "unknown option %.60s", word);
    if (guess.name)
        error_append(err, " (did you mean --%s?)", guess.name);
    return false;
}

/* Takes the flag at **word, and moves past its value if that is the next word. */
static bool parse_flag(struct parser *parser, char ***word, struct error *err)
{
    const char *name = **word + strspn(**word, "-");
    const size_t size = strcspn(name, "=");
    const struct flag *flag = find_flag(parser->program->flags, name, size);
    const char *value = name[size] ? name + size + 1 : NULL;

    if (!flag && parser->command)
        flag = find_flag(parser->command->flags, name, size);
    if (!flag || name != **word + 2)
        return refuse_flag(parser, **word, err);
    if (!flag->value && value)
        return error_set(err, ERR_USAGE, "--%s takes no value", flag->name);
    if (flag->value && !value && (*word)[1] && !text_starts_with((*word)[1], "--"))
        value = *++*word;
    if (flag->value && (!value || !value[0]))
        return error_set(err, ERR_USAGE, "--%s needs a value: %s", flag->name, flag->value);
    if (flag->value && !flag->repeats && flag_given(&parser->arguments, flag->name))
        return error_set(err, ERR_USAGE, "--%s was given twice", flag->name);
    if (parser->arguments.flag_count == COMMAND_MAX_WORDS)
        return error_set(err, ERR_USAGE, "more than %d options", COMMAND_MAX_WORDS);
    parser->arguments.flags[parser->arguments.flag_count++] = (struct given_flag){flag, value};
    return true;
}

static bool choose_command(struct parser *parser, const char *word, struct error *err)
{
    struct guess guess = {.typed = word};

    for (size_t i = 0; i < parser->program->command_count; i++) {
        parser->command = &parser->program->commands[i];
        if (text_equal(parser->command->name, word))
            return true;
        guess_offer(&guess, parser->command->name);
    }
    parser->command = NULL;
    error_record(err, ERR_USAGE, "unknown command \"%.60s\"", word);
    return guess_append(guess, err);
}

static bool parse_operand(struct parser *parser, const char *word, struct error *err)
{
    if (!parser->command)
        return choose_command(parser, word, err);
    if (parser->arguments.operand_count == parser->command->most_operands ||
        (!word[0] && !(parser->flags_ended && parser->arguments.operand_count)))
        return error_set(err, ERR_USAGE, "did not expect \"%.60s\"", word);
    parser->arguments.operands[parser->arguments.operand_count++] = word;
    return true;
}

static bool parse(struct parser *parser, int argc, char **argv, struct error *err)
{
    parser->arguments.operands = memory_new((size_t)argc + COMMAND_MAX_WORDS, sizeof(char *));
    for (char **word = argv + 1; *word; word++) {
        if (!parser->command && text_equal(*word, "help"))
            parser->wants_help = true;
        else if (parser->flags_ended || **word != '-' || !(*word)[1] ||
                 isdigit((unsigned char)(*word)[1])) {
            if (!parse_operand(parser, *word, err))
                return false;
        } else if (text_equal(*word, "--"))
            parser->flags_ended = true;
        else if (text_equal(*word, "--version"))
            parser->wants_version = true;
        else if (text_equal(*word, "--help") || text_equal(*word, "-h"))
            return parser->wants_help = true;
        else if (!parse_flag(parser, &word, err))
            return false;
    }
    return true;
}

/* A reader that has had enough, as head does, is no failure to report. */
static bool finish_output(struct error *err)
{
    struct pollfd output = {.fd = STDOUT_FILENO};

    if (fflush(stdout) != 0)
        error_record_errno(err, "cannot write the output");
    else if (ferror(stdout)) /* an earlier write failed, and errno no longer says why */
        error_record(err, ERR_SYSTEM, "cannot write the output: is its disk full?");
    else
        return true;
    if (poll(&output, 1, 0) != 1 || !(output.revents & POLLERR))
        return false;
    command_end_by_signal(SIGPIPE);
    return true;
}

static bool run(struct parser *parser, struct error *err)
{
    const struct command *command = parser->command;

    if (parser->wants_help)
        print_help(stdout, parser->program, command);
    else if (parser->wants_version)
        printf("%s " LULL_VERSION "\n", parser->program->name);
    else if (!command) {
        print_help(stderr, parser->program, NULL);
        return error_set(err, ERR_USAGE, "no command was given");
    } else if (parser->arguments.operand_count < command->least_operands)
        return error_set(err, ERR_USAGE, "%s needs %s", command->name, command->operands);
    else if (!command->run(&parser->arguments, err))
        return false;
    return finish_output(err);
}

static int status_on_success, ending_signal;

void command_set_status(int status)
{
    status_on_success = status;
}

void command_end_by_signal(int number)
{
    ending_signal = number;
    status_on_success = 128 + number; /* as a shell shows it, should the signal be blocked */
}

int command_main(const struct program *program, int argc, char **argv)
{
    struct parser parser = {.program = program};
    struct error err = {0};

    base_start();
    const bool ok = parse(&parser, argc, argv, &err) && run(&parser, &err);
    free(parser.arguments.operands);
    if (ok && ending_signal && signal(ending_signal, SIG_DFL) != SIG_ERR)
        raise(ending_signal);
    if (ok)
        return status_on_success;
    fflush(stdout);
    log_line("%s: %s", program->name, err.message);
    if (err.code != ERR_USAGE)
        return 1;
    log_line("See \"%s %s%s--help\".", program->name, parser.command ? parser.command->name : "",
             parser.command ? " " : "");
    return 2;
}

static const struct given_flag *find_given(const struct arguments *arguments, const char *name)
{
    for (int i = 0; i < arguments->flag_count; i++)
        if (text_equal(arguments->flags[i].flag->name, name))
            return &arguments->flags[i];
    return NULL;
}

bool flag_given(const struct arguments *arguments, const char *name)
{
    return find_given(arguments, name) != NULL;
}

const char *flag_value(const struct arguments *arguments, const char *name)
{
    const struct given_flag *given = find_given(arguments, name);

    return given ? given->value : NULL;
}

bool flag_required(const struct arguments *arguments, const char *name, const char **value,
                   struct error *err)
{
    *value = flag_value(arguments, name);
    return *value || error_set(err, ERR_USAGE, "--%s is required", name);
}

bool flag_number(const struct arguments *arguments, const char *name, int64_t least,
                 int64_t greatest, int64_t *number, struct error *err)
{
    const char *value = flag_value(arguments, name);

    return !value ||
           quantity_parse(word_printf("--%s", name).text, value, least, greatest, number, err) ||
           error_recode(err, ERR_USAGE);
}

void command_print(const char *format, ...)
{
    char line[4096];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_make_printable(line);
    puts(line);
}
