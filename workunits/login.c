#include "common/log.h"
#include "workunits/commands.h"
#include "workunits/session.h"

static const char *const roles[] = {"admin", "submitter", "reader", NULL};
static const char *const next_steps[] = {"lull publish APP_DIR --key root.key",
                                         "lull submit APP --name BATCH", "lull status"};

static bool run(const struct arguments *arguments, struct error *err)
{
    struct session session = {0};
    json_t *project = NULL;
    struct link link;
    bool ok = link_read(arguments->operands[0], &link, err) &&
              session_start(&link, &session, err) &&
              http_get(session.http, "/project", &project, err);
    const int role = names_find(roles, json_string_at(project, "role"));

    if (ok && role < 0)
        ok = error_set(err, ERR_FORBIDDEN,
                       "that link is for \"lull-agent join\"; log in with the project's "
                       "admin.link, or with a submitter's or a reader's link");
    ok = ok && session_remember(json_string_at(project, "name"), &link, err);
    if (ok) {
        log_line("Logged in to %s at %s.", json_string_at(project, "name"), link.url.text);
        log_line("Next: %s", next_steps[role]);
    }
    json_decref(project);
    session_close(&session);
    return ok;
}

const struct command login_command = {
    "login", "LINK", 1, 1, "Log in to a project, with your link to it or the file that holds that",
    NULL,    run};
