#include "workunits/commands.h"

static bool run(const struct arguments *arguments, struct error *err)
{
    (void)arguments;
    return error_set(err, ERR_INVALID, "this version has no trust file");
}

static const struct flag flags[] = {{0}};

const struct command trust_command = {"trust", "ACTION", 1, 1, "Change the trust file", flags, run};
