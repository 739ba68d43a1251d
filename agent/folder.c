#include "agent/folder.h"

#include "common/json.h"
#include "common/settings.h"

#define SETTINGS_FILE "agent.conf"
#define MEMBERSHIP_FILE "project.json"
#define MEMBERSHIP_FORMAT 1
#define AT(field) offsetof(struct agent_settings, field)

static const struct setting settings_table[] = {
    {"work_ahead_seconds", SETTING_NUMBER, AT(work_ahead_seconds), "10",
     "How much work to hold for each device, so that it need not wait for the network.", .least = 1,
     .greatest = 86400},
    {"cache_megabytes", SETTING_NUMBER, AT(cache_megabytes), "2048",
     "How much to keep of each project's bundles and inputs once no task needs them.", .least = 0,
     .greatest = 100000000},
    {"accept_weak_confinement", SETTING_SWITCH, AT(accept_weak_confinement), "no",
     .help =
         "Use a GPU even where the kernel has no Landlock. The runner still has no network and\n"
         "starts no process, but code that broke out of the GPU's driver could use your files."},
    {0},
};

bool folder_choose(const struct arguments *arguments, struct path *folder, struct error *err)
{
    if (!flag_given(arguments, "dir"))
        return path_for_user("XDG_DATA_HOME", ".local/share", folder, err);
    *folder = path_printf("%s", flag_value(arguments, "dir"));
    return true;
}

bool folder_prepare(const char *folder, struct error *err)
{
    const struct path path = path_join(folder, SETTINGS_FILE);
    struct agent_settings settings;

    settings_preset(settings_table, &settings);
    return folder_make(path_join(folder, "projects").text, 0700, err) &&
           (file_exists(path.text) ||
            settings_write(path.text,
                           "The settings of lull-agent, which reads them when it starts.\n"
                           "A setting that is commented out shows its default.",
                           settings_table, &settings, err));
}

bool folder_read_settings(const char *folder, struct agent_settings *settings, struct error *err)
{
    const struct path path = path_join(folder, SETTINGS_FILE);

    settings_preset(settings_table, settings);
    return !file_exists(path.text) || settings_read(path.text, settings_table, settings, err);
}

struct path folder_of_project(const char *folder, const struct membership *membership)
{
    return path_printf("%s/projects/%s", folder, membership->id);
}

static bool read_membership(const json_t *json, struct membership *membership, struct error *err)
{
    const char *link;

    return json_check_format(json, MEMBERSHIP_FORMAT, err) &&
           json_get_text(json, "name", membership->name, sizeof membership->name, err) &&
           json_get_text(json, "account", membership->account, sizeof membership->account, err) &&
           json_get_integer(json, "host", 1, INT64_MAX, &membership->host, err) &&
           json_get_string(json, "link", &link, err) && link_parse(link, &membership->link, err) &&
           json_get_text(json, "account_token", membership->account_token,
                         sizeof membership->account_token, err) &&
           json_get_bool(json, "allows_cpu", &membership->allows_cpu, err);
}

struct listing {
    const char *folder;
    struct membership *memberships;
    int count;
    bool ok;
    struct error *err;
};

static void list_membership(void *context, const char *id)
{
    struct listing *listing = context;
    const struct path path = path_printf("%s/projects/%s/" MEMBERSHIP_FILE, listing->folder, id);
    json_t *json;

    if (!listing->ok || listing->count == AGENT_MAX_PROJECTS || !text_is_name(id) ||
        !file_exists(path.text))
        return;
    struct membership *membership = &listing->memberships[listing->count++];
    text_copy_printable(membership->id, sizeof membership->id, id);
    listing->ok = json_read_file(path.text, 64 * KIB, &json, listing->err) &&
                  (read_membership(json, membership, listing->err) ||
                   error_prefix(listing->err, "%s", path.text));
    json_decref(json);
}

bool memberships_read(const char *folder, struct membership memberships[AGENT_MAX_PROJECTS],
                      int *count, struct error *err)
{
    struct listing listing = {folder, memberships, 0, true, err};

    folder_each(path_join(folder, "projects").text, list_membership, &listing);
    *count = listing.count;
    return listing.ok;
}

bool membership_write(const char *folder, struct membership *membership, struct error *err)
{
    struct text link = {0};

    link_add(&link, &membership->link);
    if (!membership->id[0]) {
        const struct hash hash = hash_bytes(link.bytes, link.size);

        text_copy_printable(membership->id, sizeof membership->id, hash_brief(&hash).text);
    }
    const struct path project = folder_of_project(folder, membership);
    json_t *json = json_pack("{si ss ss sI ss ss sb}", "format", MEMBERSHIP_FORMAT, "name",
                             membership->name, "account", membership->account, "host",
                             (json_int_t)membership->host, "link", link.bytes, "account_token",
                             membership->account_token, "allows_cpu", membership->allows_cpu);
    const bool ok = folder_make(project.text, 0700, err) &&
                    json_write_file(path_join(project.text, MEMBERSHIP_FILE).text, json, 0600, err);
    json_decref(json);
    text_free(&link);
    return ok;
}
