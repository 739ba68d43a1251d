#include "agent/service.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/os/control.h"

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%#"

static char *const *typed_words;

const char *service_folder(void)
{
    const char *chosen = getenv("LULL_SERVICE_DIR");

    return chosen && chosen[0] ? chosen : SERVICE_FOLDER;
}

bool service_exists(void)
{
    return service_has_folder(service_folder());
}

bool service_has_folder(const char *folder)
{
    struct stat ours, theirs;

    return stat(service_folder(), &ours) == 0 && S_ISDIR(ours.st_mode) &&
           stat(folder, &theirs) == 0 && ours.st_dev == theirs.st_dev &&
           ours.st_ino == theirs.st_ino;
}

bool service_is_at_work(void)
{
    struct error unused;
    json_t *status;

    control_ask(service_folder(), json_pack("{ss}", "command", "status"), &status, &unused);
    const bool is_at_work = json_array_size(json_object_get(status, "projects")) > 0;
    json_decref(status);
    return is_at_work;
}

void service_note_command(char *const *argv)
{
    typed_words = argv + 1;
}

static void append_for_shell(const char *word, struct error *err)
{
    if (word[0] && word[0] != '#' && !word[strspn(word, PLAIN_CHARACTERS)]) {
        error_append(err, " %s", word);
        return;
    }
    error_append(err, " '");
    for (const char *at = word; *at; at++)
        if (*at == '\'')
            error_append(err, "'\\''");
        else
            error_append(err, "%c", *at);
    error_append(err, "'");
}

bool service_advise_sudo(const char *folder, struct error *err)
{
    const char *whose = service_has_folder(folder) ? "the service" : "another user's agent";

    if (err->code == ERR_NOT_FOUND)
        error_record(err, ERR_FORBIDDEN, "%s is not running, so that needs root", whose);
    else
        error_record(err, ERR_FORBIDDEN,
                     "only the agent's own user, root or the group lull may do that to %s", whose);
    error_append(err, ". Run: sudo lull-agent");
    for (char *const *word = typed_words; word && *word; word++)
        append_for_shell(*word, err);
    return false;
}
