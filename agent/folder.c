#include "agent/folder.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/service.h"
#include "agent/settings.h"
#include "common/process.h"
#include "common/trust_follow.h"

#define MEMBERSHIP_FILE "project.json"
#define MEMBERSHIP_FORMAT 1

static bool find_usual(struct path *folder, struct error *err)
{
    return path_for_user("XDG_DATA_HOME", ".local/share", folder, err);
}

bool folder_is_usual(const char *folder)
{
    struct error unused;
    struct path usual;

    return find_usual(&usual, &unused) && text_equal(usual.text, folder);
}

bool folder_choose_own(const struct arguments *arguments, struct path *folder, struct error *err)
{
    if (!flag_given(arguments, "dir"))
        return find_usual(folder, err);
    *folder = path_printf("%s", flag_value(arguments, "dir"));
    return true;
}

bool folder_has_joined(const char *folder)
{
    struct membership joined[AGENT_MAX_PROJECTS];
    struct error unused;
    int count;

    /* One that cannot be read counts too, so that the command says what is wrong with it. */
    memberships_read(folder, joined, &count, &unused);
    return count > 0;
}

bool folder_choose(const struct arguments *arguments, struct path *folder, struct error *err)
{
    const bool has_own = folder_choose_own(arguments, folder, err);

    if (flag_given(arguments, "dir") || !service_exists() ||
        (has_own && folder_has_joined(folder->text)))
        return has_own;
    *folder = path_printf("%s", service_folder());
    return true;
}

bool folder_become_owner(const char *folder, struct error *err)
{
    struct stat projects;
    const bool is_roots = lstat(path_join(folder, "projects").text, &projects) == 0 &&
                          S_ISDIR(projects.st_mode) && projects.st_uid == 0;

    return (is_roots && !service_has_folder(folder)) || process_become_owner(folder, err);
}

bool folder_prepare(const char *folder, struct error *err)
{
    return folder_make(path_join(folder, "projects").text, 0700, err) &&
           agent_settings_prepare(folder, err);
}

static void remove_if_left(void *projects, const char *id)
{
    const struct path path = path_join(projects, id);

    if (!file_exists(path_join(path.text, MEMBERSHIP_FILE).text) &&
        (file_exists(path_join(path.text, "cache").text) ||
         file_exists(path_join(path.text, "trust").text)))
        folder_remove(path.text);
}

void folder_remove_leftovers(const char *folder)
{
    struct path projects = path_join(folder, "projects");

    folder_each(projects.text, remove_if_left, projects.text);
}

struct path folder_of_project(const char *folder, const struct membership *membership)
{
    return path_printf("%s/projects/%s", folder, membership->id);
}

struct path folder_of_trust(const char *folder, const struct membership *membership)
{
    return path_join(folder_of_project(folder, membership).text, "trust");
}

struct path membership_page(const struct membership *membership, int64_t account_id)
{
    return path_printf("%s/accounts/%" PRId64, membership->link.url.text, account_id);
}

bool membership_from_json(const json_t *json, struct membership *membership, struct error *err)
{
    const char *link;

    membership->share = SHARE_DEFAULT;
    membership->account_id = json_integer_at(json, "account_id");
    membership->allows_programs = json_is_true(json_object_get(json, "allows_programs"));
    return json_check_format(json, MEMBERSHIP_FORMAT, err) &&
           (!json_has(json, "share") ||
            json_get_int(json, "share", 1, SHARE_MOST, &membership->share, err)) &&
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
                  (membership_from_json(json, membership, listing->err) ||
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

json_t *membership_to_json(const struct membership *membership)
{
    struct text link = {0};

    link_add(&link, &membership->link);
    json_t *json = json_pack("{si ss ss sI ss ss sb sb si sI}", "format", MEMBERSHIP_FORMAT, "name",
                             membership->name, "account", membership->account, "host",
                             (json_int_t)membership->host, "link", link.bytes, "account_token",
                             membership->account_token, "allows_cpu", membership->allows_cpu,
                             "allows_programs", membership->allows_programs, "share",
                             membership->share, "account_id", (json_int_t)membership->account_id);
    text_free(&link);
    return json;
}

static struct link present_link(const char *folder, const struct membership *membership)
{
    struct trust trust = trust_from_link(&membership->link);
    struct error unused;

    trust_recall(folder_of_trust(folder, membership).text, &trust, &unused);
    const struct link link = trust_renew_link(&trust, &membership->link);
    trust_free(&trust);
    return link;
}

bool memberships_read_present(const char *folder, struct membership memberships[AGENT_MAX_PROJECTS],
                              int *count, struct error *err)
{
    if (!memberships_read(folder, memberships, count, err))
        return false;
    for (int i = 0; i < *count; i++)
        memberships[i].link = present_link(folder, &memberships[i]);
    return true;
}

bool membership_write(const char *folder, struct membership *membership, struct error *err)
{
    json_t *json = membership_to_json(membership);

    if (!membership->id[0]) {
        const char *link = json_string_at(json, "link");
        const struct hash hash = hash_bytes(link, strlen(link));

        text_copy_printable(membership->id, sizeof membership->id, hash_brief(&hash).text);
    }
    const struct path project = folder_of_project(folder, membership);
    const bool ok = folder_make(project.text, 0700, err) &&
                    json_write_file(path_join(project.text, MEMBERSHIP_FILE).text, json, 0600, err);
    json_decref(json);
    return ok;
}

bool membership_remove(const char *folder, const struct membership *membership, struct error *err)
{
    const struct path path = path_join(folder_of_project(folder, membership).text, MEMBERSHIP_FILE);

    return unlink(path.text) == 0 || error_errno(err, "cannot remove %s", path.text);
}
