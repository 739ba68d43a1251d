#include "agent/os/owner.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"

bool owner_is_another(const char *folder)
{
    struct stat status;

    return stat(folder, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid != geteuid() &&
           access(folder, R_OK) != 0;
}

struct search {
    uid_t owner;
    int pid;
};

static bool runs_agent(const struct text *words)
{
    const char *slash = strrchr(words->bytes, '/');

    return text_equal(slash ? slash + 1 : words->bytes, "lull-agent") &&
           memmem(words->bytes, words->size, "\0run", sizeof "\0run");
}

static void note_process(void *context, const char *name)
{
    const struct path process = path_join("/proc", name);
    const int pid = (int)strtol(name, NULL, 10);
    struct search *search = context;
    struct text words = {0};
    struct error unused;
    struct stat status;

    if (pid > 0 && stat(process.text, &status) == 0 && status.st_uid != search->owner &&
        file_read(path_join(process.text, "cmdline").text, 4 * KIB, &words, &unused) &&
        runs_agent(&words))
        search->pid = pid;
    text_free(&words);
}

int owner_find_other_agent(const char *folder)
{
    struct stat status;

    if (stat(folder, &status) != 0)
        return 0;
    struct search search = {status.st_uid, 0};
    folder_each("/proc", note_process, &search);
    return search.pid;
}
