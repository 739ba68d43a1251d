#include "workunits/run_order.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/log.h"
#include "common/process.h"
#include "workunits/executable.h"

#define USUAL_SCRATCH_MEGABYTES 1024
#define STREAM_MOST_BYTES (64 * MIB)
#define SOURCE_MOST_BYTES (64 * MIB)
#define NVCC_MOST_WORDS 128

static const char *without_dots(const char *path)
{
    while (text_starts_with(path, "./"))
        path += 1 + strspn(path + 1, "/");
    return path;
}

/* A file lies where its path says, if that stays within the folder, and otherwise at the top. */
static const char *choose_place(const char *path)
{
    struct error unused;

    path = without_dots(path);
    return program_check_path(path, &unused) || !strrchr(path, '/') ? path : strrchr(path, '/') + 1;
}

static bool add_file(struct run_order *order, bool is_input, const char *path, struct error *err)
{
    const char *kind = is_input ? "input" : "output";
    const int most = is_input ? PROGRAM_MAX_INPUTS : PROGRAM_MAX_OUTPUTS;
    int *count = is_input ? &order->input_count : &order->output_count;
    struct stat status;

    if (*count == most)
        return error_set(err, ERR_USAGE, "--%s may be given at most %d times", kind, most);
    struct run_file *file = &(is_input ? order->inputs : order->outputs)[(*count)++];
    *file = (struct run_file){word_printf("%s_%d", kind, *count), path, choose_place(path)};
    if (stat(path, &status) != 0 ? is_input : !S_ISREG(status.st_mode))
        return error_set(err, ERR_INVALID, "--%s %s: %s", kind, path,
                         file_exists(path) ? "it is not a plain file" : "there is no such file");
    return json_object_set_new(json_object_get(order->app, is_input ? "inputs" : "outputs"),
                               file->name.text, json_pack("{ss}", "file", file->place)) == 0 ||
           error_set(err, ERR_INVALID, "the name of an %s is not UTF-8 text", kind);
}

static bool add_repeated(const struct arguments *arguments, struct run_order *order,
                         struct error *err)
{
    for (int i = 0; i < arguments->flag_count; i++) {
        const char *name = arguments->flags[i].flag->name, *value = arguments->flags[i].value;

        if (text_equal(name, "library"))
            json_array_append_new(json_object_get(order->app, "libraries"), json_printable(value));
        else if ((text_equal(name, "input") || text_equal(name, "output")) &&
                 !add_file(order, text_equal(name, "input"), value, err))
            return false;
    }
    return true;
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;

    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* An input and an output in one place are one file there, so they must be one here. */
static bool check_places(const struct run_order *order, struct error *err)
{
    for (const struct run_file *in = order->inputs; in < order->inputs + order->input_count; in++)
        for (int i = 0; i < order->output_count; i++)
            if (text_equal(in->place, order->outputs[i].place) &&
                !is_same_file(in->path, order->outputs[i].path))
                return error_set(err, ERR_USAGE,
                                 "%s and %s would both be %s there: give relative paths, or "
                                 "rename one",
                                 in->path, order->outputs[i].path, in->place);
    return true;
}

/* An argument that is a file's path here, or ends in = and that, must name it as it is there. */
static const struct run_file *find_moved(const struct run_file *files, int count, const char *arg)
{
    for (const struct run_file *file = files; file < files + count; file++) {
        const char *equals = strchr(arg, '=');

        if (!text_equal(file->place, without_dots(file->path)) &&
            (text_equal(arg, file->path) || (equals && text_equal(equals + 1, file->path))))
            return file;
    }
    return NULL;
}

static bool add_arg(struct run_order *order, const char *arg, struct error *err)
{
    const struct run_file *input = find_moved(order->inputs, order->input_count, arg),
                          *file =
                              input ? input : find_moved(order->outputs, order->output_count, arg);
    const size_t size = strlen(arg) - (file ? strlen(file->path) : 0);
    struct text template = {0};

    for (size_t i = 0; i < size; i++)
        for (int copies = arg[i] == '{' || arg[i] == '}' ? 2 : 1; copies > 0; copies--)
            text_add(&template, arg + i, 1);
    if (file)
        text_printf(&template, "{%s}", file->name.text);
    const bool ok = json_array_append_new(json_object_get(order->app, "args"),
                                          json_string(text_string(&template))) == 0;
    text_free(&template);
    return ok || error_set(err, ERR_USAGE, "an argument is not UTF-8 text");
}

static bool add_limits(const struct arguments *arguments, json_t *app, struct error *err)
{
    int64_t megabytes = USUAL_SCRATCH_MEGABYTES, seconds = 0;
    const char *name;
    json_t *output;

    if (!flag_number(arguments, "scratch", 1, FILE_MAX_BYTES / MIB, &megabytes, err) ||
        !flag_number(arguments, "seconds", 1, PROGRAM_MOST_SECONDS, &seconds, err))
        return false;
    json_object_set_new(app, "scratch_megabytes", json_integer(megabytes));
    if (seconds)
        json_object_set_new(app, "max_seconds", json_integer(seconds));
    json_object_foreach(json_object_get(app, "outputs"), name, output)
        json_object_set_new(output, "max_count", json_integer(megabytes * MIB));
    return true;
}

bool run_order_read(const struct arguments *arguments, struct run_order *order, struct error *err)
{
    const char *device = flag_value(arguments, "device");

    if (device && names_find(program_device_names, device) < 0)
        return error_set(err, ERR_USAGE, "--device takes gpu, cpu or any");
    order->app = json_pack(
        "{si ss ss s[] s[] s{} s{} s{sI} s{sI} sb sb ss*}", "format", APP_FORMAT, "name",
        PROGRAM_RUN_APP, "program", arguments->operands[0], "libraries", "args", "inputs",
        "outputs", "stdout", "max_count", (json_int_t)STREAM_MOST_BYTES, "stderr", "max_count",
        (json_int_t)STREAM_MOST_BYTES, "exclusive", flag_given(arguments, "exclusive"), "terminal",
        isatty(STDOUT_FILENO), "device", device);
    bool ok = (order->app || error_set(err, ERR_USAGE, "the program's path is not UTF-8 text")) &&
              add_repeated(arguments, order, err) && check_places(order, err) &&
              add_limits(arguments, order->app, err);

    for (int i = 1; ok && i < arguments->operand_count; i++)
        ok = add_arg(order, arguments->operands[i], err);
    return ok;
}

struct words {
    const char *list[NVCC_MOST_WORDS + 1];
    int count;
    struct arena arena;
};

static void add_word(struct words *words, const char *word)
{
    if (words->count < NVCC_MOST_WORDS)
        words->list[words->count] = arena_string(&words->arena, word);
    words->count++;
}

/* Only for the GPUs that may run it, since each architecture takes as long as the first. */
static bool add_arches(struct words *words, const json_t *devices, struct error *err)
{
    json_t *arches = json_object(), *device;
    size_t i;

    json_array_foreach(devices, i, device) {
        const int arch = (int)json_integer_at(device, "arch");
        const struct word flag = word_printf("-gencode=arch=compute_%d,code=sm_%d", arch, arch);

        if (arch > 0 && !json_has(arches, flag.text)) {
            json_object_set_new(arches, flag.text, json_null());
            add_word(words, flag.text);
        }
    }
    const bool has_gpu = json_object_size(arches) > 0;
    json_decref(arches);
    return has_gpu ||
           error_set(err, ERR_CONFLICT, "a .cu file needs a GPU, and none is on offer there");
}

static void add_libraries(struct words *words, const char *source)
{
    static const char *const libraries[][2] = {
        {"cufft", "-lcufft"},     {"cublasLt", "-lcublasLt"}, {"cublas", "-lcublas"},
        {"curand.h", "-lcurand"}, {"cusparse", "-lcusparse"}, {"cusolver", "-lcusolver"},
    };

    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (strstr(source, word_printf("<%s", libraries[i][0]).text) ||
            strstr(source, word_printf("include \"%s", libraries[i][0]).text))
            add_word(words, libraries[i][1]);
}

static bool choose_words(const struct arguments *arguments, const json_t *devices,
                         const char *target, struct words *words, struct error *err)
{
    const char *path = arguments->operands[0];
    struct text source = {0};
    struct path nvcc;

    if (!toolkit_find_nvcc(&nvcc, err))
        return false;
    add_word(words, nvcc.text);
    add_word(words, path[0] == '-' ? path_join(".", path).text : path);
    add_word(words, "-o");
    add_word(words, target);
    add_word(words, "--extended-lambda");
    for (int i = 0; i < arguments->flag_count; i++)
        if (text_equal(arguments->flags[i].flag->name, "nvcc"))
            add_word(words, arguments->flags[i].value);
    const bool ok =
        file_read(path, SOURCE_MOST_BYTES, &source, err) && add_arches(words, devices, err);

    add_libraries(words, text_string(&source));
    text_free(&source);
    return ok && (words->count <= NVCC_MOST_WORDS ||
                  error_set(err, ERR_USAGE, "nvcc is given at most %d words", NVCC_MOST_WORDS));
}

static bool run_nvcc(const struct words *words, const char *path, struct error *err)
{
    struct text output = {0};
    char *rest = NULL;
    const bool ok = process_run(words->list, NULL, &output, err);

    for (char *line = output.size ? strtok_r(output.bytes, "\n", &rest) : NULL; line;
         line = strtok_r(NULL, "\n", &rest))
        log_line("%s", line);
    text_free(&output);
    return ok || error_prefix(err, "cannot compile %s", path);
}

bool run_order_compile(const struct arguments *arguments, const json_t *devices,
                       struct run_order *order, struct error *err)
{
    const char *path = arguments->operands[0], *slash = strrchr(path, '/'),
               *name = slash ? slash + 1 : path, *dot = strrchr(name, '.');
    struct words words = {0};

    if (!dot || dot == name || !text_equal(dot, ".cu"))
        return !flag_given(arguments, "nvcc") ||
               error_set(err, ERR_USAGE, "--nvcc is only for a .cu file");
    if (!folder_make_temporary(&order->scratch, err)) {
        order->scratch.text[0] = '\0';
        return false;
    }
    const struct path target = path_printf("%s/%.*s", order->scratch.text, (int)(dot - name), name);
    const bool ok =
        choose_words(arguments, devices, target.text, &words, err) && run_nvcc(&words, path, err);

    json_object_set_new(order->app, "program", json_string(target.text));
    arena_free(&words.arena);
    return ok;
}

void run_order_free(struct run_order *order)
{
    if (order->scratch.text[0])
        folder_remove(order->scratch.text);
    json_decref(order->app);
}
