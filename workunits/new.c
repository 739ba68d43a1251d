/* `lull new`: the first files of an app. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/log.h"
#include "workunits/app_draft.h"
#include "workunits/bundle.h"
#include "workunits/commands.h"
#include "workunits/source_scan.h"

#define STARTER_APP                                                                                \
    "{\n"                                                                                          \
    "  \"format\": 1,\n"                                                                           \
    "  \"name\": \"%s\",\n"                                                                        \
    "  \"description\": \"Counts the primes in a range\",\n"                                       \
    "  \"sources\": [\"%s.cu\"],\n"                                                                \
    "  \"params\": {\n"                                                                            \
    "    \"start\": {\"type\": \"u64\", \"max\": 1e12, \"default\": 0},\n"                         \
    "    \"count\": {\"type\": \"u32\", \"default\": 100000}\n"                                    \
    "  },\n"                                                                                       \
    "  \"buffers\": {\n"                                                                           \
    "    \"primes\": {\"role\": \"result\", \"type\": \"u32\"}\n"                                  \
    "  },\n"                                                                                       \
    "  \"plan\": [\n"                                                                              \
    "    {\"split\": [\"start\", \"start + count\"], \"do\": [\n"                                  \
    "      {\"kernel\": \"count_primes\", \"grid\": \"ceil_div(length, 256)\", \"block\": 256,\n"  \
    "       \"args\": [\"primes\", \"first\", \"length\"]}\n"                                      \
    "    ]}\n"                                                                                     \
    "  ]\n"                                                                                        \
    "}\n"

static const char starter_source[] =
    "/* A thread for each number. app.json says how this is launched. */\n"
    "__global__ void count_primes(unsigned *primes, unsigned long long first, unsigned length)\n"
    "{\n"
    "    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;\n"
    "    const unsigned long long number = first + i;\n"
    "\n"
    "    if (i >= length || number < 2)\n"
    "        return;\n"
    "    for (unsigned long long factor = 2; factor * factor <= number; factor++)\n"
    "        if (number % factor == 0)\n"
    "            return;\n"
    "    atomicAdd(primes, 1U);\n"
    "}\n";

struct start {
    const char *folder; /* as it was typed */
    struct path real_folder;
    struct word name;
    struct text notes, inputs;
};

static bool make_folder(struct start *start, struct error *err)
{
    if (!folder_make(start->folder, 0777, err))
        return false;
    if (!realpath(start->folder, start->real_folder.text))
        return error_errno(err, "cannot open %s", start->folder);
    const char *last = strrchr(start->real_folder.text, '/') + 1;
    while (*last && !isalnum((unsigned char)*last))
        last++;
    start->name = word_printf("%.60s", last[0] ? last : "app");
    for (char *at = start->name.text; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("._", *at))
            *at = '-';
    return true;
}

static bool check_is_new(const char *folder, const char *name, struct error *err)
{
    return !file_exists(path_join(folder, name).text) ||
           error_set(err, ERR_CONFLICT, "%s already has %s. Nothing was changed.", folder, name);
}

static bool write_new(const struct start *start, const char *name, const char *content,
                      struct error *err)
{
    return check_is_new(start->folder, name, err) &&
           file_write(path_join(start->folder, name).text, content, strlen(content), 0644, err);
}

static bool write_starter(struct start *start, struct error *err)
{
    const char *name = start->name.text;

    if (!make_folder(start, err) ||
        !write_new(start, word_printf("%s.cu", name).text, starter_source, err) ||
        !write_new(start, APP_FILE, path_printf(STARTER_APP, name, name).text, err))
        return false;
    log_line("Wrote " APP_FILE " and %s.cu in %s: an app that counts primes.", name, start->folder);
    return true;
}

/* Both are real paths. */
static void add_relative_path(struct text *text, const char *folder, const char *file)
{
    const struct path from = path_printf("%s%s", folder, folder[1] ? "/" : "");
    size_t shared = 0;

    for (size_t i = 0; from.text[i] && from.text[i] == file[i]; i++)
        shared = file[i] == '/' ? i + 1 : shared;
    for (const char *at = from.text + shared; (at = strchr(at, '/')); at++)
        text_add_string(text, "../");
    text_add_string(text, file + shared);
}

static void list_inputs(struct start *start, const json_t *app)
{
    const char *name;
    json_t *buffer;

    json_object_foreach(json_object_get(app, "buffers"), name, buffer)
        if (text_equal(json_string_at(buffer, "role"), "input"))
            text_printf(&start->inputs, " --set %s=FILE", name);
}

/* The source stays where it is, with its headers, so that there is one copy to keep right. */
static bool write_draft(struct start *start, const char *source, const json_t *scan,
                        struct error *err)
{
    struct text relative = {0}, text = {0};
    struct path real;

    if (!realpath(source, real.text))
        return error_errno(err, "cannot open %s", source);
    add_relative_path(&relative, start->real_folder.text, real.text);
    json_t *app = json_pack("{si ss s[o]}", "format", APP_FORMAT, "name", start->name.text,
                            "sources", json_printable(relative.bytes));
    json_object_update_new(app, app_draft(scan, &start->notes));
    app_draft_add_text(&text, app);
    list_inputs(start, app);
    const bool ok = write_new(start, APP_FILE, text.bytes, err);
    json_decref(app);
    text_free(&relative);
    text_free(&text);
    return ok;
}

static void show_notes(struct start *start, const char *source)
{
    log_line("Wrote %s for %s, which stays where it is. Left for you to fill in:",
             path_join(start->folder, APP_FILE).text, source);
    for (char *rest = start->notes.bytes, *line; (line = strsep(&rest, "\n")) && line[0];)
        log_line("- %s", line);
}

static bool start_from(struct start *start, const char *source, struct error *err)
{
    struct tokens tokens = {0};
    json_t *scan = tokens_read(source, &tokens, err) ? source_scan(&tokens) : NULL;
    const bool ok = scan &&
                    (json_array_size(json_object_get(scan, "kernels")) ||
                     error_set(err, ERR_INVALID, "found no __global__ function in %s", source)) &&
                    make_folder(start, err) && write_draft(start, source, scan, err);

    if (tokens.missing.text[0])
        text_printf(&start->notes,
                    "%s was not found. Unless it is the system's, name its folder in \"flags\": "
                    "[\"-IFOLDER\"].\n",
                    tokens.missing.text);
    if (ok)
        show_notes(start, source);
    json_decref(scan);
    arena_free(&tokens.arena);
    return ok;
}

static bool run(const struct arguments *arguments, struct error *err)
{
    struct start start = {.folder = arguments->operands[0]};
    const char *source = arguments->operands[1], *ending = strrchr(start.folder, '.');

    if (ending && text_equal(ending, ".cu"))
        return error_set(err, ERR_USAGE, "the app's folder comes first: lull new DIR %s",
                         start.folder);
    const bool ok = check_is_new(start.folder, APP_FILE, err) &&
                    (source ? start_from(&start, source, err) : write_starter(&start, err));
    if (ok)
        log_line("Next: lull test %s%s", start.folder, text_string(&start.inputs));
    text_free(&start.notes);
    text_free(&start.inputs);
    return ok;
}

const struct command new_command = {
    "new",
    "DIR [FILE.cu]",
    1,
    2,
    "Start an app: a small one that works, or a draft for a file's kernels",
    NULL,
    run};
