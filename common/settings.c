#include "common/settings.h"

#include <ini.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/file.h"
#include "common/value.h"

#define SETTINGS_MAX_BYTES (64 * KIB)

struct reader {
    const struct settings_file *file;
    const char *part;
    struct settings_parts *parts;
    const struct setting *table;
    void *values;
    const char *current; /* the line that inih has */
    const char *next;    /* the text not yet handed to inih */
    int line;
    uint64_t seen;
    struct error *err;
    bool failed;
};

static int find_ignoring_case(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++)
        if (strcasecmp(names[i], name) == 0)
            return i;
    return -1;
}

bool settings_assign(const struct setting *setting, const char *text, void *values,
                     struct error *err)
{
    static const char *const switches[] = {"no", "yes", "false", "true", "off",
                                           "on", "0",   "1",     NULL};
    void *place = (char *)values + setting->offset;

    if (setting->kind == SETTING_NUMBER)
        return value_parse_between(setting->name, text, setting->least, setting->greatest, place,
                                   err);
    if (setting->kind == SETTING_TEXT) {
        snprintf(place, SETTING_TEXT_BYTES, "%s", text);
        return !setting->check || setting->check(text, err) ||
               error_prefix(err, "%s", setting->name);
    }
    const char *const *names = setting->kind == SETTING_SWITCH ? switches : setting->choices;
    const int choice = find_ignoring_case(names, text);
    if (choice < 0) {
        error_record(err, ERR_INVALID, "%s is \"%.60s\", but takes one of", setting->name, text);
        return names_append(names, err);
    }
    if (setting->kind == SETTING_SWITCH)
        *(bool *)place = choice % 2;
    else
        *(int *)place = choice;
    return true;
}

void settings_preset(const struct setting *table, void *values)
{
    struct error unused;

    for (const struct setting *setting = table; setting->name; setting++)
        settings_assign(setting, setting->preset, values, &unused);
}

/* Drops a comment after the value, and quotes around it. */
static char *bare_value(char *value)
{
    char *closing = value[0] == '"' || value[0] == '\'' ? strchr(value + 1, value[0]) : NULL;
    size_t size = 0;

    if (closing) {
        *closing = '\0';
        return value + 1;
    }
    while (value[size] && !(value[size] == '#' && (size == 0 || strchr(" \t", value[size - 1]))))
        size++;
    while (size > 0 && strchr(" \t", value[size - 1]))
        size--;
    value[size] = '\0';
    return value;
}

bool settings_find(const struct setting *table, const char *name, const struct setting **setting,
                   struct error *err)
{
    for (*setting = table; (*setting)->name; ++*setting)
        if (strcasecmp((*setting)->name, name) == 0)
            return true;
    error_record(err, ERR_INVALID, "unknown setting \"%.60s\"; the settings are", name);
    for (int i = 0; table[i].name; i++)
        error_append(err, "%s %s", i ? "," : "", table[i].name);
    return false;
}

static bool check_list_line(const char *line, const char *name, struct error *err)
{
    const char *value = line + strcspn(line, "=:") + 1;

    value += strspn(value, " \t");
    const size_t size = strcspn(value, "#\r\n");
    const char *closing =
        strchr("\"'", value[0]) && size ? memchr(value + 1, value[0], size - 1) : NULL;
    if (closing && closing + 1 + strspn(closing + 1, " \t") < value + size)
        return error_set(err, ERR_INVALID, "write %s with no quotes, or one pair around it all",
                         name);
    return !memmem(value - 1, size + 1, " ;", 2) ||
           error_set(err, ERR_INVALID,
                     "in %s, a semicolon after a space would begin a comment. Take the space out, "
                     "or begin the comment with #",
                     name);
}

static bool take_setting(struct reader *reader, const char *name, const char *value)
{
    const struct setting *setting;
    int64_t format;

    if (strcasecmp(name, "format") == 0)
        return value_parse_between(name, value, 1, INT32_MAX, &format, reader->err) &&
               (format <= SETTINGS_FORMAT ||
                error_set(reader->err, ERR_INVALID, "format %s needs a newer lull", value));
    if (!settings_find(reader->table, name, &setting, reader->err))
        return reader->part && error_prefix(reader->err, "under [%s]", reader->part);
    const uint64_t bit = UINT64_C(1) << (setting - reader->table);
    if (reader->seen & bit)
        return error_set(reader->err, ERR_INVALID, "%s is set twice", setting->name);
    reader->seen |= bit;
    return (!setting->is_list || check_list_line(reader->current, setting->name, reader->err)) &&
           settings_assign(setting, value, reader->values, reader->err);
}

bool settings_is_in_part(const struct settings_file *file, const char *heading, const char *part)
{
    if (part)
        return strcasecmp(heading, part) == 0;
    return !file->part_prefix ||
           strncasecmp(heading, file->part_prefix, strlen(file->part_prefix)) != 0;
}

static bool list_part(struct settings_parts *parts, const char *heading, struct error *err)
{
    for (int i = 0; i < parts->count; i++)
        if (strcasecmp(parts->names[i], heading) == 0)
            return true;
    if (parts->count == SETTINGS_MAX_PARTS)
        return error_set(err, ERR_TOO_LARGE, "there are more than %d headings", SETTINGS_MAX_PARTS);
    snprintf(parts->names[parts->count++], NAME_BYTES, "%s", heading);
    return true;
}

static int on_setting(void *context, const char *heading, const char *name, const char *value)
{
    struct reader *reader = context;
    char *copy = string_copy(value);

    if (reader->file->check_heading && !reader->file->check_heading(heading, name, reader->err))
        reader->failed = true;
    else if (settings_is_in_part(reader->file, heading, reader->part))
        reader->failed = !take_setting(reader, name, bare_value(copy));
    else if (reader->parts)
        reader->failed = !list_part(reader->parts, heading, reader->err);
    free(copy);
    return 1;
}

/* Hands inih one line without its indent, which it would take for more of the line above. */
static char *next_line(char *line, int room, void *context)
{
    struct reader *reader = context;
    const char *start = reader->next + strspn(reader->next, " \t");
    const size_t size = strcspn(start, "\r\n");

    if (reader->failed || !*start)
        return NULL;
    reader->line++;
    reader->current = start;
    reader->next = start + size + (text_starts_with(start + size, "\r\n") ? 2 : start[size] != 0);
    if (size + 2 >= (size_t)room && !strchr("#;", *start)) {
        error_record(reader->err, ERR_INVALID, "it is longer than %d characters", room - 3);
        reader->failed = true;
        return NULL;
    }
    snprintf(line, (size_t)room, "%.*s\n", (int)LESSER(size, (size_t)room - 3), start);
    return line;
}

bool settings_load(struct settings_file *file, struct error *err)
{
    if (!file_read_text(file->path, SETTINGS_MAX_BYTES, &file->text, err))
        return false;
    /* No-break spaces come with text that is copied from a web page. */
    for (char *at = file->text.bytes; at && (at = strstr(at, "\xc2\xa0")); file->text.size--) {
        memmove(at, at + 1, strlen(at));
        *at = ' ';
    }
    /* inih skips these, and a second byte-order mark: settings_edit must see the same lines. */
    for (char *at = file->text.bytes; at && (at = strpbrk(at, "\v\f"));)
        *at = ' ';
    for (char *at = file->text.bytes; at && text_starts_with(at += strspn(at, " \t"), "\ufeff");)
        memset(at, ' ', strlen("\ufeff"));
    return true;
}

bool settings_parse(const struct settings_file *file, const char *part, const struct setting *table,
                    void *values, struct settings_parts *parts, struct error *err)
{
    struct reader reader = {file,      part, parts, table, values, .next = text_string(&file->text),
                            .err = err};
    const int bad_line = ini_parse_stream(next_line, &reader, on_setting, &reader);

    if (bad_line)
        return error_set(err, ERR_INVALID, "%s line %d: expected NAME = VALUE, or a # comment",
                         file->path, bad_line);
    return !reader.failed || error_prefix(err, "%s line %d", file->path, reader.line);
}

bool settings_read(const char *path, const struct setting *table, void *values, struct error *err)
{
    struct settings_file file = {.path = path};
    const bool ok =
        settings_load(&file, err) && settings_parse(&file, NULL, table, values, NULL, err);

    text_free(&file.text);
    return ok;
}

void settings_add_line(struct text *text, const char *name, const char *value)
{
    const char *quote = strpbrk(value, "#'") ? "\"" : "";

    text_printf(text, "%s =%s%s%s%s\n", name, value[0] ? " " : "", quote, value, quote);
}

void settings_add_value(struct text *text, const struct setting *setting, const void *values)
{
    const void *place = (const char *)values + setting->offset;

    if (setting->kind == SETTING_TEXT)
        text_add_string(text, place);
    else if (setting->kind == SETTING_NUMBER)
        text_printf(text, "%" PRId64, *(const int64_t *)place);
    else if (setting->kind == SETTING_SWITCH)
        text_add_string(text, *(const bool *)place ? "yes" : "no");
    else
        text_add_string(text, setting->choices[*(const int *)place]);
}

static void add_comment(struct text *text, const char *lines)
{
    while (*lines) {
        const size_t size = strcspn(lines, "\n");

        text_printf(text, "# %.*s\n", (int)size, lines);
        lines += size + (lines[size] != 0);
    }
}

bool settings_write(const char *path, const char *heading, const struct setting *table,
                    const void *values, struct error *err)
{
    struct text text = {0}, value = {0};

    add_comment(&text, heading);
    text_printf(&text, "format = %d\n", SETTINGS_FORMAT);
    for (const struct setting *setting = table; setting->name; setting++) {
        text_clear(&value);
        settings_add_value(&value, setting, values);
        text_add_string(&text, "\n");
        add_comment(&text, setting->help);
        text_add_string(&text, text_equal(text_string(&value), setting->preset) ? "#" : "");
        settings_add_line(&text, setting->name, text_string(&value));
    }
    const bool ok = file_write(path, text.bytes, text.size, 0644, err);
    text_free(&text);
    text_free(&value);
    return ok;
}
