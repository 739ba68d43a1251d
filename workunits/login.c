#include "common/log.h"
#include "workunits/commands.h"
#include "workunits/session.h"

static bool run(const struct arguments *arguments, struct error *err)
{
    json_t *project = NULL;
    struct link link;

    if (!link_read(arguments->operands[0], &link, err))
        return false;
    struct http *http = http_open(&link);
    const bool ok =
        http_get(http, "/project", &project, err) &&
        (text_equal(json_string_at(project, "role"), "admin") ||
         error_set(err, ERR_FORBIDDEN,
                   "that link is for \"lull-agent join\"; log in with the project's admin.link")) &&
        session_remember(json_string_at(project, "name"), &link, err);
    if (ok) {
        log_line("Logged in to %s at %s.", json_string_at(project, "name"), link.url.text);
        log_line("Next: lull publish APP_DIR --key root.key");
    }
    json_decref(project);
    http_close(http);
    return ok;
}

const struct command login_command = {
    "login", "LINK", 1, 1, "Log in to a project, with its admin link or the file that holds it",
    NULL,    run};
