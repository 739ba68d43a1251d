/* Has the project make a token, and prints it as a link. */
#pragma once

#include "common/command.h"
#include "common/json.h"

#define LABEL_FLAG                                                                                 \
    {                                                                                              \
        "label", "TEXT", "who or what it is for, to know it by in the list", false                 \
    }

/* Adds --label and --days to the `order`, which it takes over. The caller frees *token, which is
 * the server's description of it, whatever happens. */
bool issue_token(const struct arguments *arguments, json_t *order, json_t **token,
                 struct error *err);
