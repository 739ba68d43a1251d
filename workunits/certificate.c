#include <stdio.h>

#include "workunits/commands.h"
#include "workunits/session.h"

static bool open_session(const struct arguments *arguments, struct session *session,
                         struct error *err)
{
    struct link link;

    if (!arguments->operand_count)
        return session_open(arguments, session, err);
    return link_read(arguments->operands[0], &link, err) && session_start(&link, session, err);
}

/* A call comes first, since that follows the trust file to any later key. */
static bool run(const struct arguments *arguments, struct error *err)
{
    struct session session = {0};
    struct text pem = {0};
    json_t *project = NULL;
    const bool ok =
        open_session(arguments, &session, err) &&
        (session.link.has_pin ||
         error_set(err, ERR_INVALID,
                   "the link has no pin: %s has a certificate from an authority, which other "
                   "programs check by themselves",
                   session.link.url.text)) &&
        http_get(session.http, "/project", &project, err) &&
        http_fetch_certificate(session.http, &pem, err);

    if (ok)
        printf("%s%s", pem.bytes, pem.bytes[pem.size - 1] == '\n' ? "" : "\n");
    json_decref(project);
    text_free(&pem);
    session_close(&session);
    return ok;
}

const struct command certificate_command = {
    "certificate",
    "[LINK]",
    0,
    1,
    "Print a project's self-signed certificate, checked against its link's pin\n"
    "\n"
    "It is for curl, Python and other programs: lull certificate > project.crt",
    NULL,
    run};
