#include "workunits/source_tokens.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/json.h"
#include "common/process.h"

struct joining {
    struct text text;
    json_t *seen; /* each file's real path */
    struct path top_folder;
    struct word missing;
};

static bool add_file(struct joining *joining, const char *path, struct error *err);

/* What follows "#include", or NULL. */
static const char *included_by(const char *line)
{
    line += strspn(line, " \t");
    if (*line++ != '#')
        return NULL;
    line += strspn(line, " \t");
    if (!text_starts_with(line, "include"))
        return NULL;
    line += strlen("include");
    return line + strspn(line, " \t");
}

static bool add_header(struct joining *joining, const char *folder, const char *quoted,
                       struct error *err)
{
    const char *const folders[] = {folder, joining->top_folder.text};

    if (*quoted++ != '"')
        return true;
    const int size = (int)strcspn(quoted, "\"");
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        const struct path path = path_printf("%s/%.*s", folders[i], size, quoted);

        if (file_exists(path.text))
            return add_file(joining, path.text, err);
    }
    if (!joining->missing.text[0])
        joining->missing = word_printf("%.*s", size, quoted);
    return true;
}

static bool add_file(struct joining *joining, const char *path, struct error *err)
{
    struct text content = {0};
    struct path real;

    if (!realpath(path, real.text))
        return error_errno(err, "cannot open %s", path);
    if (json_has(joining->seen, real.text))
        return true;
    json_object_set_new_nocheck(joining->seen, real.text, json_null());
    bool ok = file_read_text(path, SOURCE_MAX_BYTES, &content, err);
    for (char *rest = content.bytes, *line; ok && (line = strsep(&rest, "\n"));) {
        const char *header = included_by(line);

        if (joining->text.size > SOURCE_MAX_BYTES ||
            json_object_size(joining->seen) > SOURCE_MAX_FILES)
            ok = error_set(err, ERR_TOO_LARGE, "with its headers, it passes %s or %d files",
                           word_bytes(SOURCE_MAX_BYTES).text, SOURCE_MAX_FILES);
        else if (header)
            ok = add_header(joining, path_parent(path).text, header, err);
        else
            text_printf(&joining->text, "%s\n", line);
    }
    text_free(&content);
    return ok;
}

static bool preprocess(const struct text *source, const char *folder, struct text *expanded,
                       struct error *err)
{
    const char *chosen = getenv("CXX");
    const char *const argv[] = {chosen && chosen[0] ? chosen : "c++",
                                "-std=c++17",
                                "-E",
                                "-P",
                                "-w",
                                "-D__CUDACC__",
                                "-D__NVCC__",
                                "in.cc",
                                "-o",
                                "out.ii",
                                NULL};
    struct text output = {0};

    if (!file_write(path_join(folder, "in.cc").text, text_string(source), source->size, 0600, err))
        return false;
    const bool ok = process_run(argv, folder, &output, err);
    const char *complaint = strstr(text_string(&output), "error");
    if (!ok && complaint)
        error_append(err, ": %.*s", (int)strcspn(complaint, "\n"), complaint);
    text_free(&output);
    return ok && file_read(path_join(folder, "out.ii").text, SOURCE_MAX_BYTES, expanded, err);
}

bool tokens_read(const char *path, struct tokens *tokens, struct error *err)
{
    struct joining joining = {.seen = json_object(), .top_folder = path_parent(path)};
    struct text expanded = {0};
    struct path scratch;
    bool ok = add_file(&joining, path, err) && folder_make_temporary(&scratch, err);

    if (ok) {
        ok = preprocess(&joining.text, scratch.text, &expanded, err) ||
             error_prefix(err, "%s", path);
        folder_remove(scratch.text);
    }
    if (ok)
        tokens_split(text_string(&expanded), tokens);
    tokens->missing = joining.missing;
    json_decref(joining.seen);
    text_free(&joining.text);
    text_free(&expanded);
    return ok;
}

static bool is_word_character(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static size_t token_size(const char *at)
{
    const bool is_number = isdigit((unsigned char)at[0]);
    size_t size = 1;

    if (text_starts_with(at, "<<<") || text_starts_with(at, "::"))
        return at[0] == '<' ? 3 : 2;
    if (at[0] == '"' || at[0] == '\'') {
        while (at[size] && at[size] != at[0] && at[size] != '\n')
            size += at[size] == '\\' && at[size + 1] ? 2 : 1;
        return size + (at[size] == at[0]);
    }
    while (is_word_character(at[0]) &&
           (is_word_character(at[size]) || (is_number && (at[size] == '.' || at[size] == '\''))))
        size++;
    return size;
}

void tokens_split(const char *text, struct tokens *tokens)
{
    while (*(text += strspn(text, " \t\r\n\f\v"))) {
        /* What the preprocessor leaves of its lines is #pragma. */
        const size_t size = text[0] == '#' ? strcspn(text, "\n") : token_size(text);

        if (text[0] != '#') {
            tokens->list =
                arena_grow(&tokens->arena, tokens->list, tokens->count, sizeof *tokens->list);
            tokens->list[tokens->count++] =
                memcpy(arena_new(&tokens->arena, size + 1, 1), text, size);
        }
        text += size;
    }
}

const char *tokens_at(const struct tokens *tokens, int place)
{
    return place >= 0 && place < tokens->count ? tokens->list[place] : "";
}

bool tokens_is(const struct tokens *tokens, int place, const char *word)
{
    return text_equal(tokens_at(tokens, place), word);
}

int tokens_after(const struct tokens *tokens, int place)
{
    int depth = 0;

    do {
        const char first = tokens_at(tokens, place++)[0];

        depth += first == '(' || first == '[' || first == '{';
        depth -= first == ')' || first == ']' || first == '}';
    } while (depth > 0 && place < tokens->count);
    return place;
}

int tokens_after_angles(const struct tokens *tokens, int place)
{
    int depth = 0;

    do {
        depth += tokens_is(tokens, place, "<") - tokens_is(tokens, place, ">");
        place = tokens_after(tokens, place);
    } while (depth > 0 && place < tokens->count && !tokens_is(tokens, place, ";"));
    return place;
}

int tokens_find(const struct tokens *tokens, int first, int end, const char *word)
{
    while (first < end && !tokens_is(tokens, first, word))
        first = tokens_after(tokens, first);
    return LESSER(first, end);
}

void tokens_add_text(struct text *text, const struct tokens *tokens, int first, int end)
{
    for (int i = first; i < end; i++) {
        const char *token = tokens_at(tokens, i), before = tokens_at(tokens, i - 1)[0];

        if (i > first &&
            (before == ',' || (is_word_character(before) && is_word_character(token[0]))))
            text_add_string(text, " ");
        text_add_string(text, token);
    }
}
