/* Changing one line of a settings file, and leaving the rest as its owner wrote it. */
#include <string.h>

#include "common/file.h"
#include "common/settings.h"
#include "common/spelling.h"

/* What inih reads of a line, less the spaces, quotes and ending that go around a value. */
#define LINE_MAX_CHARACTERS 192

struct search {
    const struct settings_file *file;
    const char *part, *name;
    bool is_inside;
    size_t from, to; /* the text to replace */
    int quality;     /* of that place: 0 for none, and higher is better */
};

static bool sets(const char *line, const char *name)
{
    const size_t size = strcspn(line, "=:\r\n");

    return (line[size] == '=' || line[size] == ':') &&
           spelling_alike(path_printf("%.*s", (int)size, line).text, name);
}

static void offer(struct search *search, int quality, size_t from, size_t to)
{
    if (quality > search->quality)
        *search = (struct search){search->file, search->part, search->name, search->is_inside,
                                  from,         to,           quality};
}

static void consider_line(struct search *search, size_t from, size_t to)
{
    const char *line = search->file->text.bytes + from;

    line += strspn(line, " \t");
    if (line[0] == '[') {
        search->is_inside = settings_is_in_part(
            search->file, word_printf("%.*s", (int)strcspn(line + 1, "]\r\n"), line + 1).text,
            search->part);
        if (search->part ? search->is_inside : !search->is_inside)
            offer(search, 1, search->part ? to : from, search->part ? to : from);
    } else if (search->is_inside && sets(line, search->name)) {
        offer(search, 3, from, to);
    } else if (search->is_inside && line[0] == '#' &&
               sets(line + strspn(line, "# \t"), search->name)) {
        offer(search, 2, to, to);
    }
}

static void find_place(struct search *search)
{
    const struct text *text = &search->file->text;

    search->from = search->to = text->size;
    for (size_t from = 0, to; from < text->size; from = to) {
        to = from + strcspn(text->bytes + from, "\r\n");
        to += text_starts_with(text->bytes + to, "\r\n") ? 2 : to < text->size;
        consider_line(search, from, to);
    }
}

static bool check_line(const char *name, const char *value, struct error *err)
{
    char printable[SETTING_TEXT_BYTES];

    if (strlen(name) + strlen(value) > LINE_MAX_CHARACTERS)
        return error_set(err, ERR_INVALID, "%s takes at most %zu characters", name,
                         LINE_MAX_CHARACTERS - strlen(name));
    text_copy_printable(printable, sizeof printable, value);
    return (text_equal(printable, value) && !strchr(value, '"')) ||
           error_set(err, ERR_INVALID, "%s takes one line of text, with no double quotes", name);
}

/* Adds what takes the place of the line `old`, which may be empty, and keeps its comment. */
static void add_replacement(struct text *edited, const char *old, size_t old_size, const char *name,
                            const char *value)
{
    const char *end = old + (old_size ? strcspn(old, "\r\n") : 0);
    const char *comment = old_size ? settings_split_line(old).comment : end;
    const size_t size = (size_t)(end - comment), indent = size ? strspn(comment, " \t") : 0;
    const bool stays_beside =
        value && indent && strlen(name) + strlen(value) + size <= LINE_MAX_CHARACTERS;

    if (size && !stays_beside)
        text_printf(edited, "%.*s\n", (int)(size - indent), comment + indent);
    if (value)
        settings_add_line(edited, name, value);
    if (stays_beside) {
        edited->size--;
        text_printf(edited, "%.*s\n", (int)size, comment);
    }
}

bool settings_edit(struct settings_file *file, const char *part, const struct setting *table,
                   const char *name, const char *value, void *scratch, struct error *err)
{
    const struct setting *setting;
    struct text edited = {0};

    if (!settings_find(table, name, &setting, err) ||
        (value &&
         !(check_line(setting->name, value, err) && settings_assign(setting, value, scratch, err))))
        return false;
    struct search search = {file, part, setting->name, .is_inside = !part};
    find_place(&search);
    text_add(&edited, text_string(&file->text), search.from);
    if (value && edited.size && !strchr("\r\n", edited.bytes[edited.size - 1]))
        text_add_string(&edited, "\n");
    if (value && part && search.quality == 0)
        text_printf(&edited, "\n[%s]\n", part);
    add_replacement(&edited, text_string(&file->text) + search.from, search.to - search.from,
                    setting->name, value);
    text_add_string(&edited, text_string(&file->text) + search.to);
    text_free(&file->text);
    file->text = edited;
    return true;
}
