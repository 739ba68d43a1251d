#include "agent/formats.h"

#include <string.h>

#include "agent/settings.h"
#include "common/file.h"
#include "common/json.h"

struct walk {
    const char *folder;
    bool ok;
    struct error *err;
};

static bool check_file(const char *folder, const char *name, int64_t newest, struct error *err)
{
    const struct path path = path_join(folder, name);
    struct error unused;
    json_t *json = NULL;
    const bool ok = !json_read_file(path.text, OUTBOX_GROUP_MAX_BYTES, &json, &unused) ||
                    json_integer_at(json, "format") <= newest ||
                    json_check_format(json, newest, err) || error_prefix(err, "%s", path.text);

    json_decref(json);
    return ok;
}

static void check_reports(void *context, const char *name)
{
    struct walk *walk = context;

    if (walk->ok && text_equal(name + strspn(name, "0123456789"), ".json"))
        walk->ok = check_file(walk->folder, name, OUTBOX_FORMAT, walk->err);
}

static void check_project(void *context, const char *id)
{
    struct walk *walk = context;
    const struct path project = path_join(walk->folder, id);
    const struct path outbox = path_join(project.text, "outbox");
    struct walk inner = {outbox.text,
                         walk->ok && check_file(project.text, TALLY_FILE, TALLY_FORMAT, walk->err),
                         walk->err};

    folder_each(outbox.text, check_reports, &inner);
    walk->ok = inner.ok;
}

bool formats_check(const char *folder, struct error *err)
{
    const struct path projects = path_join(folder, "projects");
    struct walk walk = {projects.text,
                        settings_check_format(agent_settings_path(folder).text, err) &&
                            check_file(folder, PAUSES_FILE, PAUSES_FORMAT, err),
                        err};

    folder_each(projects.text, check_project, &walk);
    return walk.ok;
}
