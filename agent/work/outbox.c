#include "agent/work/outbox.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/log.h"

#define OUTBOX_FORMAT 1

static struct path outbox_of(const char *project_folder)
{
    return path_join(project_folder, "outbox");
}

static struct path report_path(const char *project_folder, int64_t task)
{
    return path_printf("%s/%" PRId64 ".json", outbox_of(project_folder).text, task);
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

static bool sync_output(const char *path, struct error *err)
{
    int fd;
    const bool ok = file_open(path, &fd, NULL, err) &&
                    (fsync(fd) == 0 || error_errno(err, "cannot write %s", path));

    file_close(&fd);
    return ok;
}

bool outbox_save(const char *project_folder, const struct report *report, struct error *err)
{
    const char *name;
    json_t *output;

    json_object_foreach(report->outputs, name, output)
        if (json_has(output, "sha256") &&
            !sync_output(outbox_output_path(project_folder, report->task, name).text, err))
            return false;
    json_t *json = json_pack("{si so}", "format", OUTBOX_FORMAT, "report", report_to_json(report));
    const bool ok =
        outbox_prepare(project_folder, err) &&
        json_write_file(report_path(project_folder, report->task).text, json, 0600, err);
    json_decref(json);
    return ok;
}

void outbox_remove(const char *project_folder, const struct report *report)
{
    const char *name;
    json_t *output;

    unlink(report_path(project_folder, report->task).text);
    json_object_foreach(report->outputs, name, output)
        if (json_has(output, "sha256"))
            unlink(outbox_output_path(project_folder, report->task, name).text);
}

struct recovery {
    const char *project_folder;
    void (*take)(void *context, const struct report *report);
    void *context;
};

static void recover_report(const struct recovery *recovery, const char *path, int64_t task)
{
    struct report report;
    struct error err;
    json_t *json;

    if (json_read_file(path, MIB, &json, &err) && json_check_format(json, OUTBOX_FORMAT, &err) &&
        report_from_json(json_object_get(json, "report"), &report, &err) &&
        (report.task == task || error_set(&err, ERR_INVALID, "it is of another task"))) {
        recovery->take(recovery->context, &report);
    } else {
        /* One from a later version, or that merely could not be read now, is left for later. */
        const bool is_damaged =
            err.code != ERR_SYSTEM && json_integer_at(json, "format") <= OUTBOX_FORMAT;

        log_line("%s the report %s: %s", is_damaged ? "Dropping" : "Leaving", path, err.message);
        if (is_damaged)
            unlink(path);
    }
    json_decref(json);
}

static void recover_file(void *context, const char *name)
{
    const struct recovery *recovery = context;
    const struct path path = path_join(outbox_of(recovery->project_folder).text, name);
    char *rest;
    const int64_t task = strtoll(name, &rest, 10);

    if (text_equal(rest, ".json"))
        recover_report(recovery, path.text, task);
    else if (*rest != '-' || !file_exists(report_path(recovery->project_folder, task).text))
        unlink(path.text);
}

void outbox_recover(const char *project_folder,
                    void (*take)(void *context, const struct report *report), void *context)
{
    folder_each(outbox_of(project_folder).text, recover_file,
                &(struct recovery){project_folder, take, context});
}

static void count_report(void *count, const char *name)
{
    char *rest;

    *(int *)count += strtoll(name, &rest, 10) > 0 && text_equal(rest, ".json");
}

int outbox_count(const char *project_folder)
{
    int count = 0;

    folder_each(outbox_of(project_folder).text, count_report, &count);
    return count;
}
