/* The agent's folder: agent.conf, pauses.json, and projects/ID/ for each project joined. That holds
 * project.json, tally.json, trust/, cache/, checkpoints/ and outbox/. */
#pragma once

#include "common/command.h"
#include "common/file.h"
#include "common/json.h"
#include "common/link.h"

#define AGENT_MAX_PROJECTS 32
#define SHARE_DEFAULT 100
#define SHARE_MOST 10000

struct membership {
    char id[NAME_BYTES]; /* its folder's name */
    char name[NAME_BYTES], account[NAME_BYTES];
    int64_t host;
    int64_t account_id; /* 0 if the server did not say */
    struct link link;   /* with this host's token; see trust/ for what came later */
    char account_token[TOKEN_CHARACTERS + 1]; /* adds a host to the account */
    bool allows_cpu, allows_programs;
    int share; /* of each device's time, against the other projects' */
};

/* From --dir, or else the user's XDG data folder. */
bool folder_choose_own(const struct arguments *arguments, struct path *folder, struct error *err);
/* The same, but the service's comes before an XDG folder in which nothing has been joined. */
bool folder_choose(const struct arguments *arguments, struct path *folder, struct error *err);
/* Whether it is the user's own, which needs no --dir. */
bool folder_is_usual(const char *folder);
bool folder_has_joined(const char *folder);
/* As process_become_owner. But root stays root for an agent that it has itself put in another
 * user's folder, whose files that user could not read. */
bool folder_become_owner(const char *folder, struct error *err);
/* Makes the folder and a commented agent.conf, where they are missing. */
bool folder_prepare(const char *folder, struct error *err);
/* Removes the files of projects that were left just before a crash. */
void folder_remove_leftovers(const char *folder);
struct path folder_of_project(const char *folder, const struct membership *membership);
struct path folder_of_trust(const char *folder, const struct membership *membership);
/* The volunteer's own page on the project's dashboard. */
struct path membership_page(const struct membership *membership, int64_t account_id);

bool memberships_read(const char *folder, struct membership memberships[AGENT_MAX_PROJECTS],
                      int *count, struct error *err);
/* The same, each with its link as it would be given out today. */
bool memberships_read_present(const char *folder, struct membership memberships[AGENT_MAX_PROJECTS],
                              int *count, struct error *err);
/* As in project.json, which has no id. */
json_t *membership_to_json(const struct membership *membership);
bool membership_from_json(const json_t *json, struct membership *membership, struct error *err);
/* Gives a new membership its id. */
bool membership_write(const char *folder, struct membership *membership, struct error *err);
/* Ends it at once. The project's other files are then the caller's to remove. */
bool membership_remove(const char *folder, const struct membership *membership, struct error *err);
