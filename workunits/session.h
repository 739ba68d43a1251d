/* The project that a command talks to: from --project, the variable LULL_LINK, or the latest
 * `lull login`, in that order. Logins are kept in $XDG_CONFIG_HOME/lull/logins.json. */
#pragma once

#include "common/command.h"
#include "common/file.h"
#include "common/http.h"

struct session {
    struct link link;
    struct http *http;
};

bool session_open(const struct arguments *arguments, struct session *session, struct error *err);
/* Another connection. Like the session's own, it waits a while for a server that says it is busy.
 */
struct http *session_connect(const struct session *session);
void session_close(struct session *session);
bool session_remember(const char *name, const struct link *link, struct error *err);
/* Sends a file, unless the server has it. A connection that breaks is made again. */
bool session_upload(struct session *session, const char *path, const struct file_ref *ref,
                    struct error *err);
/* The same for fetching one. */
bool session_download(struct http *http, const char *api_path, const struct file_ref *ref,
                      const char *target, struct error *err);
/* Decides whether to try again after `err`, and waits if so. `failures` starts at 0. */
bool session_retries(struct session *session, int *failures, const struct error *err);
/* Checks a name that will go into a URL. */
bool session_check_name(const char *what, const char *name, struct error *err);
