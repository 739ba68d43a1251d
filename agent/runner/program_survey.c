#include "agent/runner/program_survey.h"

#include <stdlib.h>
#include <string.h>

#include "common/file.h"

struct survey {
    int proc_fd;
    struct path process; /* the folder of the one at hand */
    bool is_exact, has_counted;
    int64_t bytes;
    bool is_awake;
};

/* Empty if the process has gone. The caller frees it. */
static struct text read_listing(const char *folder, const char *name)
{
    struct text listing = {0};
    struct error unused;

    file_read(path_join(folder, name).text, MIB, &listing, &unused);
    return listing;
}

/* What follows a label such as "\nRssAnon:". A process's name cannot hold a raw newline. */
static const char *field(const struct text *listing, const char *label)
{
    const char *line = strstr(text_string(listing), label);

    return line ? line + strlen(label) : NULL;
}

static int64_t field_bytes(const struct text *listing, const char *label)
{
    const char *value = field(listing, label);

    return value ? strtoll(value, NULL, 10) * KIB : 0;
}

static int64_t held_bytes(const char *folder, const struct text *status, bool is_exact)
{
    struct text shares = is_exact ? read_listing(folder, "smaps_rollup") : (struct text){0};
    const int64_t bytes =
        field(&shares, "\nPss_Anon:")
            ? field_bytes(&shares, "\nPss_Anon:") + field_bytes(&shares, "\nPss_Shmem:") +
                  field_bytes(&shares, "\nSwapPss:")
            : field_bytes(status, "\nRssAnon:") + field_bytes(status, "\nRssShmem:") +
                  field_bytes(status, "\nVmSwap:");

    text_free(&shares);
    return bytes + field_bytes(status, "\nVmPTE:") + field_bytes(status, "\nHugetlbPages:");
}

static void count(struct survey *survey, const char *folder)
{
    struct text status = read_listing(folder, "status");

    survey->has_counted = field(&status, "\nRssAnon:") != NULL;
    if (survey->has_counted)
        survey->bytes += held_bytes(folder, &status, survey->is_exact);
    text_free(&status);
}

static void count_thread(void *context, const char *id)
{
    struct survey *survey = context;

    if (!survey->has_counted)
        count(survey, path_printf("%s/task/%s", survey->process.text, id).text);
}

/* False for what is no process, and for the first, which is ours. */
static bool turn_to(struct survey *survey, const char *name)
{
    if (strtol(name, NULL, 10) <= 1)
        return false;
    survey->process = path_printf("/proc/self/fd/%d/%s", survey->proc_fd, name);
    return true;
}

static void count_process(void *context, const char *name)
{
    struct survey *survey = context;

    if (!turn_to(survey, name))
        return;
    count(survey, survey->process.text);
    /* Once its first thread has ended, a process's memory shows only under the others. */
    if (!survey->has_counted)
        folder_each(path_join(survey->process.text, "task").text, count_thread, survey);
}

static struct survey visit_all(struct survey survey, void (*visit)(void *survey, const char *name))
{
    folder_each(word_printf("/proc/self/fd/%d", survey.proc_fd).text, visit, &survey);
    return survey;
}

int64_t survey_memory_bytes(int proc_fd, int64_t limit_bytes)
{
    const int64_t bytes = visit_all((struct survey){.proc_fd = proc_fd}, count_process).bytes;

    if (bytes <= limit_bytes)
        return bytes;
    return visit_all((struct survey){.proc_fd = proc_fd, .is_exact = true}, count_process).bytes;
}

static void check_thread(void *context, const char *id)
{
    struct survey *survey = context;
    struct text status =
        read_listing(path_printf("%s/task/%s", survey->process.text, id).text, "status");

    if (field(&status, "\nState:\tR") || field(&status, "\nState:\tS"))
        survey->is_awake = true;
    text_free(&status);
}

static void check_process(void *context, const char *name)
{
    struct survey *survey = context;

    if (!survey->is_awake && turn_to(survey, name))
        folder_each(path_join(survey->process.text, "task").text, check_thread, survey);
}

bool survey_is_awake(int proc_fd)
{
    return visit_all((struct survey){.proc_fd = proc_fd}, check_process).is_awake;
}

int64_t survey_available_bytes(void)
{
    struct text memory = read_listing("/proc", "meminfo");
    const int64_t bytes =
        field(&memory, "\nMemAvailable:") ? field_bytes(&memory, "\nMemAvailable:") : INT64_MAX;

    text_free(&memory);
    return bytes;
}
