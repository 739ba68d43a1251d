#include "agent/work/outbox.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/formats.h"
#include "agent/os/store.h"
#include "common/log.h"

static struct path outbox_of(const char *project_folder)
{
    return path_join(project_folder, "outbox");
}

static struct path group_path(const char *project_folder, int64_t first_task)
{
    return path_printf("%s/%" PRId64 ".json", outbox_of(project_folder).text, first_task);
}

/* The first task of the group that a file of this name holds, or 0 if it holds none. */
static int64_t group_of_name(const char *name)
{
    char *rest;
    const int64_t task = strtoll(name, &rest, 10);

    return text_equal(rest, ".json") ? task : 0;
}

struct path outbox_output_path(const char *project_folder, int64_t task, const char *name)
{
    return path_printf("%s/%" PRId64 "-%s", outbox_of(project_folder).text, task, name);
}

bool outbox_prepare(const char *project_folder, struct error *err)
{
    const struct path outbox = outbox_of(project_folder);

    return file_exists(outbox.text) || folder_make(outbox.text, 0700, err);
}

static bool sync_outputs(const char *project_folder, const struct report *report, struct error *err)
{
    const char *name;
    json_t *output;
    int fd;

    json_object_foreach(report->outputs, name, output) {
        if (!json_has(output, "sha256"))
            continue;
        const struct path path = outbox_output_path(project_folder, report->task, name);
        const bool ok = file_open(path.text, &fd, NULL, err) &&
                        (fsync(fd) == 0 || error_errno(err, "cannot write %s", path.text));
        file_close(&fd);
        if (!ok)
            return false;
    }
    return true;
}

static struct saved_group *new_group(int64_t first_task, int count)
{
    return memory_copy(&(struct saved_group){first_task, count}, sizeof(struct saved_group));
}

bool outbox_save(const char *project_folder, const struct report *const *reports, int count,
                 struct saved_group **group, struct error *err)
{
    json_t *list = json_array(),
           *json = json_pack("{si so}", "format", OUTBOX_FORMAT, "reports", list);
    bool ok = outbox_prepare(project_folder, err);

    for (int i = 0; ok && i < count; i++) {
        ok = sync_outputs(project_folder, reports[i], err);
        json_array_append_new(list, report_to_json(reports[i]));
    }
    ok = ok && json_write_file(group_path(project_folder, reports[0]->task).text, json, 0600, err);
    *group = ok ? new_group(reports[0]->task, count) : NULL;
    json_decref(json);
    return ok;
}

void outbox_forget(struct saved_group *group)
{
    if (group && --group->unanswered == 0)
        free(group);
}

void outbox_remove(const char *project_folder, const struct report *report,
                   struct saved_group *group)
{
    const char *name;
    json_t *output;

    if (group && group->unanswered == 1)
        unlink(group_path(project_folder, group->first_task).text);
    outbox_forget(group);
    json_object_foreach(report->outputs, name, output)
        if (json_has(output, "sha256"))
            store_discard_file(outbox_output_path(project_folder, report->task, name).text);
}

/* The caller frees *json, which the reports point into, whatever happens. */
static bool read_group(const char *path, json_t **json, struct report reports[OUTBOX_GROUP_REPORTS],
                       int *count, struct error *err)
{
    json_t *list = NULL;
    bool ok = json_read_file(path, OUTBOX_GROUP_MAX_BYTES, json, err) &&
              json_check_format(*json, OUTBOX_FORMAT, err) &&
              json_get_array(*json, "reports", OUTBOX_GROUP_REPORTS, &list, err);
    const int listed = (int)json_array_size(list);

    for (int i = 0; ok && i < listed; i++)
        ok = report_from_json(json_array_get(list, (size_t)i), &reports[i], err);
    *count = ok ? listed : 0;
    return ok;
}

struct recovery {
    const char *project_folder;
    report_taker *take;
    void *context;
    json_t *tasks;   /* an object whose keys are those found */
    bool any_unread; /* so we cannot tell which outputs are wanted */
    int count;
};

static void recover_group(void *context, const char *name)
{
    struct recovery *recovery = context;
    const struct path path = path_join(outbox_of(recovery->project_folder).text, name);
    struct report reports[OUTBOX_GROUP_REPORTS];
    struct saved_group *group = NULL;
    struct error err;
    json_t *json;
    int count;

    if (!group_of_name(name))
        return;
    if (!read_group(path.text, &json, reports, &count, &err) && recovery->take) {
        /* One from a later version, or that merely could not be read now, is left for later. */
        const bool is_damaged =
            err.code != ERR_SYSTEM && json_integer_at(json, "format") <= OUTBOX_FORMAT;

        log_line("%s the reports in %s: %s", is_damaged ? "Dropping" : "Leaving", path.text,
                 err.message);
        recovery->any_unread |= !is_damaged || unlink(path.text) != 0;
    }
    recovery->count += count;
    for (int i = 0; recovery->take && i < count; i++) {
        group = group ? group : new_group(group_of_name(name), count);
        json_object_set_new(recovery->tasks, word_printf("%" PRId64, reports[i].task).text,
                            json_null());
        recovery->take(recovery->context, &reports[i], group);
    }
    json_decref(json);
}

static void remove_if_stray(void *context, const char *name)
{
    const struct recovery *recovery = context;
    const struct word task = word_printf("%.*s", (int)strcspn(name, "-"), name);

    if (!group_of_name(name) && !json_has(recovery->tasks, task.text))
        unlink(path_join(outbox_of(recovery->project_folder).text, name).text);
}

void outbox_recover(const char *project_folder, report_taker *take, void *context)
{
    struct recovery recovery = {project_folder, take, context, .tasks = json_object()};

    folder_each(outbox_of(project_folder).text, recover_group, &recovery);
    if (!recovery.any_unread)
        folder_each(outbox_of(project_folder).text, remove_if_stray, &recovery);
    json_decref(recovery.tasks);
}

int outbox_count(const char *project_folder)
{
    struct recovery recovery = {.project_folder = project_folder};

    folder_each(outbox_of(project_folder).text, recover_group, &recovery);
    return recovery.count;
}
