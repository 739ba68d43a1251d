#include "common/program_job.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/program.h"

#define DEFAULT_RESERVE_BYTES (256 * MIB)
/* So that sums of limits cannot overflow. */
#define GREATEST_LIMIT (INT64_C(1) << 52)

static const struct limit {
    const char *name;
    size_t offset;
    int64_t least;
} limits[] = {
    {"memory_bytes", offsetof(struct program_limits, memory_bytes), 1},
    {"pause_bytes", offsetof(struct program_limits, pause_bytes), 0},
    {"reserve_bytes", offsetof(struct program_limits, reserve_bytes), 0},
    {"scratch_bytes", offsetof(struct program_limits, scratch_bytes), 1},
    {"printed_bytes", offsetof(struct program_limits, printed_bytes), 1},
    {"time_ms", offsetof(struct program_limits, time_ms), 1},
    {"threads", offsetof(struct program_limits, threads), 1},
};

static int64_t limit_of(const struct program_job *job, const struct limit *limit)
{
    return *(const int64_t *)((const char *)&job->limits + limit->offset);
}

bool program_job_writes(const struct program_job *job, const char *name)
{
    for (int i = 0; i < job->output_count; i++)
        if (text_equal(job->outputs[i].name, name))
            return true;
    return false;
}

static bool check_apart(const char *a, const char *b, struct error *err)
{
    return (!program_path_holds(a, b) && !program_path_holds(b, a)) ||
           error_set(err, ERR_INVALID, "%s and %s cannot both be files of a program", a, b);
}

static bool check_files(const struct program_file *files, int count, const char *kind,
                        struct error *err)
{
    if (count > PROGRAM_MOST_FILES)
        return error_set(err, ERR_INVALID, "a program may have %d %ss, and this has %d",
                         PROGRAM_MOST_FILES, kind, count);
    for (int i = 0; i < count; i++) {
        if (!program_is_path(files[i].name, PROGRAM_NAME_BYTES))
            return error_set(err, ERR_INVALID,
                             "the name of the program's %s %d must be a relative path of under %d "
                             "bytes, with no \".\", \"..\" or control character",
                             kind, i + 1, PROGRAM_NAME_BYTES);
        for (int j = 0; j < i; j++) {
            if (text_equal(files[i].name, files[j].name))
                return error_set(err, ERR_INVALID, "the program has two %ss named %s", kind,
                                 files[i].name);
            if (!check_apart(files[j].name, files[i].name, err))
                return false;
        }
    }
    return true;
}

static int count_words(const char *const *words)
{
    int count = 0;

    while (words && words[count])
        count++;
    return count;
}

bool program_job_check(const struct program_job *job, struct error *err)
{
    if (job->file_count < 1)
        return error_set(err, ERR_INVALID, "the program has no executable");
    if (!check_files(job->files, job->file_count, "file", err) ||
        !check_files(job->inputs, job->input_count, "input", err) ||
        !check_files(job->outputs, job->output_count, "output", err))
        return false;
    for (int i = 0; i < job->input_count; i++)
        for (int j = 0; j < job->output_count; j++)
            if (!check_apart(job->inputs[i].name, job->outputs[j].name, err))
                return false;
    if (GREATER(count_words(job->arguments), count_words(job->variables)) > PROGRAM_MOST_WORDS)
        return error_set(err, ERR_INVALID, "a program may have %d arguments, and as many variables",
                         PROGRAM_MOST_WORDS);
    for (const struct limit *limit = limits; limit < limits + COUNT_OF(limits); limit++)
        if (limit_of(job, limit) < limit->least)
            return error_set(err, ERR_INVALID, "the program's limit %s must be at least %d",
                             limit->name, (int)limit->least);
    return true;
}

static void add_string(struct text *strings, const char *string)
{
    text_add(strings, string, strlen(string) + 1);
}

static json_t *add_files(struct text *strings, const struct program_file *files, int count)
{
    json_t *sizes = json_array();

    for (int i = 0; i < count; i++) {
        add_string(strings, files[i].name);
        add_string(strings, files[i].path);
        json_array_append_new(sizes, json_integer(LESSER(files[i].max_bytes, GREATEST_LIMIT)));
    }
    return sizes;
}

static json_t *add_words(struct text *strings, const char *const *words)
{
    for (int i = 0; words && words[i]; i++)
        add_string(strings, words[i]);
    return json_integer(count_words(words));
}

static json_t *encode(const struct program_job *job, struct text *strings)
{
    json_t *json = json_pack("{ss sb sb}", "version", LULL_VERSION, "terminal", job->has_terminal,
                             "guest", job->is_guest);

    add_string(strings, job->device_id);
    json_object_set_new(json, "files", add_files(strings, job->files, job->file_count));
    json_object_set_new(json, "inputs", add_files(strings, job->inputs, job->input_count));
    json_object_set_new(json, "outputs", add_files(strings, job->outputs, job->output_count));
    json_object_set_new(json, "arguments", add_words(strings, job->arguments));
    json_object_set_new(json, "variables", add_words(strings, job->variables));
    for (const struct limit *limit = limits; limit < limits + COUNT_OF(limits); limit++)
        json_object_set_new(json, limit->name,
                            json_integer(LESSER(limit_of(job, limit), GREATEST_LIMIT)));
    return json;
}

bool program_job_send(int channel, const struct program_job *job, struct error *err)
{
    struct text strings = {0};
    json_t *json = encode(job, &strings);
    int fd = memfd_create("job", MFD_CLOEXEC);
    const bool ok =
        (strings.size <= PROGRAM_JOB_BYTES ||
         error_set(err, ERR_INVALID, "the program's arguments and names come to more than %s",
                   word_bytes(PROGRAM_JOB_BYTES).text)) &&
        ((fd >= 0 && file_write_all(fd, strings.bytes, strings.size)) ||
         error_errno(err, "cannot hand the program's arguments to the runner")) &&
        channel_send(channel, PACKET_PROGRAM, json_incref(json), &fd, 1, err);

    json_decref(json);
    file_close(&fd);
    text_free(&strings);
    return ok;
}

struct reader {
    const json_t *json;
    const char *at, *end;
    struct program_file *next_file;
    const char **next_word;
};

static const char *take_string(struct reader *reader)
{
    const char *string = reader->at;

    if (string >= reader->end)
        return "";
    reader->at += strlen(string) + 1;
    return string;
}

static const struct program_file *take_files(struct reader *reader, const char *key, int *count)
{
    const json_t *sizes = json_object_get(reader->json, key);
    struct program_file *files = reader->next_file;

    *count = (int)LESSER(json_array_size(sizes), PROGRAM_MOST_FILES);
    for (int i = 0; i < *count; i++) {
        files[i].name = take_string(reader);
        files[i].path = take_string(reader);
        files[i].max_bytes = json_integer_value(json_array_get(sizes, (size_t)i));
    }
    reader->next_file += *count;
    return files;
}

static const char *const *take_words(struct reader *reader, const char *key)
{
    const char **words = reader->next_word;

    for (int64_t i = LESSER(json_integer_at(reader->json, key), PROGRAM_MOST_WORDS); i > 0; i--)
        *reader->next_word++ = take_string(reader);
    *reader->next_word++ = NULL;
    return words;
}

static void decode(const json_t *json, struct received_job *received)
{
    const char *strings = text_string(&received->strings);
    struct reader reader = {json, strings, strings + received->strings.size, received->files,
                            received->words};
    struct program_job *job = &received->job;

    job->device_id = take_string(&reader);
    job->files = take_files(&reader, "files", &job->file_count);
    job->inputs = take_files(&reader, "inputs", &job->input_count);
    job->outputs = take_files(&reader, "outputs", &job->output_count);
    job->arguments = take_words(&reader, "arguments");
    job->variables = take_words(&reader, "variables");
    job->has_terminal = json_is_true(json_object_get(json, "terminal"));
    job->is_guest = json_is_true(json_object_get(json, "guest"));
    for (const struct limit *limit = limits; limit < limits + COUNT_OF(limits); limit++)
        *(int64_t *)((char *)&job->limits + limit->offset) = json_integer_at(json, limit->name);
    if (!job->limits.reserve_bytes)
        job->limits.reserve_bytes = DEFAULT_RESERVE_BYTES;
}

bool program_job_receive(int channel, struct received_job *received, struct error *err)
{
    struct packet *packet = memory_new(1, sizeof *packet);
    const bool ok = channel_receive(channel, true, packet, err) &&
                    ((packet->kind == PACKET_PROGRAM && packet->fd_count == 1 &&
                      text_equal(json_string_at(packet->json, "version"), LULL_VERSION)) ||
                     error_set(err, ERR_SYSTEM,
                               "lull-runner is of another version than what started it; after an "
                               "upgrade, restart that")) &&
                    file_read(path_printf("/proc/self/fd/%d", packet->fds[0]).text,
                              PROGRAM_JOB_BYTES, &received->strings, err);

    if (ok)
        decode(packet->json, received);
    packet_clear(packet);
    free(packet);
    return ok && program_job_check(&received->job, err);
}
