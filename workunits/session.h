/* The project that a command talks to: from --project, the variable LULL_LINK, or the latest
 * `lull login`, in that order. Logins are kept in $XDG_CONFIG_HOME/lull/logins.json, and
 * the trust files that this machine has seen in trust/ beside it. */
#pragma once

#include "common/command.h"
#include "common/file.h"
#include "common/trust_follow.h"
#include "workunits/meter.h"

struct session {
    struct link link;
    struct http *http;
    struct path trust_folder; /* empty where there is no home to keep it in */
    struct trust trust;       /* as this machine last saw it, until session_follow_trust */
    struct trust_news news;   /* from then on */
    bool is_patient;          /* it waits for a batch, so it outlasts a longer outage */
};

bool session_open(const struct arguments *arguments, struct session *session, struct error *err);
/* The same with a link in hand. */
bool session_start(const struct link *link, struct session *session, struct error *err);
/* Takes up any later trust file that the server has. */
bool session_follow_trust(struct session *session, struct error *err);
/* Says on stderr what expires within 60 days. It follows the trust file first, if it can. */
void session_warn_of_expiry(struct session *session);
/* The same, from what the session knows already. */
void session_print_warnings(const struct session *session);
/* Adds a link to this project, with today's pin, root key and serial. `token` may be NULL. */
bool session_make_link(struct session *session, const char *token, struct text *link,
                       struct error *err);
/* Another connection. Like the session's own, it waits a while for a server that says it is busy.
 */
struct http *session_connect(const struct session *session);
void session_close(struct session *session);
bool session_remember(const char *name, const struct link *link, struct error *err);
/* Sends a file, unless the server has it. A connection that breaks is made again, and a long
 * transfer shows a bar. */
bool session_upload(struct session *session, const char *path, const struct file_ref *ref,
                    struct error *err);
/* The same, as one of several files that share a bar. */
bool session_upload_metered(struct session *session, const char *path, const struct file_ref *ref,
                            struct meter *meter, struct error *err);
/* The same for fetching one. */
bool session_download(struct http *http, const char *api_path, const struct file_ref *ref,
                      const char *target, struct error *err);
/* With a shared bar, and after `head`: see transfer_download_after. */
bool session_download_metered(struct http *http, const char *api_path, const struct text *head,
                              const struct file_ref *ref, const char *target, struct meter *meter,
                              struct error *err);
/* Decides whether to try again after `err`, and waits if so. `failures` starts at 0. */
bool session_retries(struct session *session, int *failures, const struct error *err);
/* Checks a name that will go into a URL. */
bool session_check_name(const char *what, const char *name, struct error *err);
