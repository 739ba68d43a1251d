/* The agent's folder: agent.conf, and projects/ID/ for each project joined. That holds
 * project.json, cache/ and outbox/. */
#pragma once

#include "common/command.h"
#include "common/file.h"
#include "common/link.h"

#define AGENT_MAX_PROJECTS 32

struct agent_settings {
    int64_t work_ahead_seconds, cache_megabytes;
    bool accept_weak_confinement;
};

struct membership {
    char id[NAME_BYTES]; /* its folder's name */
    char name[NAME_BYTES], account[NAME_BYTES];
    int64_t host;
    struct link link;                         /* with this host's token */
    char account_token[TOKEN_CHARACTERS + 1]; /* adds a host to the account */
    bool allows_cpu;
};

/* From --dir, or else the user's XDG data folder. */
bool folder_choose(const struct arguments *arguments, struct path *folder, struct error *err);
/* Makes the folder and a commented agent.conf, where they are missing. */
bool folder_prepare(const char *folder, struct error *err);
bool folder_read_settings(const char *folder, struct agent_settings *settings, struct error *err);
struct path folder_of_project(const char *folder, const struct membership *membership);

bool memberships_read(const char *folder, struct membership memberships[AGENT_MAX_PROJECTS],
                      int *count, struct error *err);
/* Gives a new membership its id. */
bool membership_write(const char *folder, struct membership *membership, struct error *err);
