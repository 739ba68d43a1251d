/* The commands of `lull`, each defined in the file of its name. */
#pragma once

#include "common/command.h"

extern const struct command keygen_command, login_command, new_command, build_command, test_command,
    publish_command, submit_command, status_command, results_command, batch_command, trust_command,
    token_command, invite_command, audit_command, hosts_command, run_command, export_command,
    apps_command, certificate_command;

/* Rows for the commands' tables of flags. */
#define JSON_FLAG                                                                                  \
    {                                                                                              \
        "json", NULL, "print JSON", false                                                          \
    }
#define SET_FLAG                                                                                   \
    {                                                                                              \
        "set", "NAME=VALUE", "a parameter's value, or the path of an input's file", true           \
    }
#define KEY_FLAG                                                                                   \
    {                                                                                              \
        "key", "FILE", "sign with this secret key, such as root.key", false                        \
    }
#define NO_GPU_FLAG                                                                                \
    {                                                                                              \
        "no-gpu", NULL, "build no code for GPUs", false                                            \
    }
#define NO_CPU_FLAG                                                                                \
    {                                                                                              \
        "no-cpu", NULL, "build no CPU variant", false                                              \
    }
