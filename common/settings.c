#include "common/settings.h"

#include <ini.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/file.h"
#include "common/quantity.h"
#include "common/spelling.h"

#define SETTINGS_MAX_BYTES (64 * KIB)
#define EXPECTED_FORM "expected NAME = VALUE, or a # comment"

struct reader {
    const struct settings_file *file;
    const char *part;
    struct settings_parts *parts;
    const struct setting *table;
    void *values;
    const char *current; /* the line that inih has */
    const char *fault;   /* where on it a failure lies */
    const char *next;    /* the text not yet handed to inih */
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
        return quantity_parse(setting->name, text, setting->least, setting->greatest, place, err);
    if (setting->kind == SETTING_TEXT) {
        snprintf(place, SETTING_TEXT_BYTES, "%s", text);
        return !setting->check || setting->check(text, err) ||
               error_prefix(err, "%s", setting->name);
    }
    const char *const *names = setting->kind == SETTING_SWITCH ? switches : setting->choices;
    const int choice = find_ignoring_case(names, text);
    if (choice < 0) {
        error_record(err, ERR_INVALID, "%s is \"%.60s\", but takes one of", setting->name, text);
        return guess_append_list(names, text, err);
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

bool settings_find(const struct setting *table, const char *name, const struct setting **setting,
                   struct error *err)
{
    struct guess guess = {.typed = name};

    for (*setting = table; (*setting)->name; ++*setting) {
        if (spelling_alike((*setting)->name, name))
            return true;
        guess_offer(&guess, (*setting)->name);
    }
    error_record(err, ERR_INVALID, "unknown setting \"%.60s\"", name);
    if (guess.name)
        return guess_append(guess, err);
    for (int i = 0; table[i].name; i++)
        error_append(err, "%s %s", i ? "," : "; the settings are", table[i].name);
    return false;
}

static bool check_list(const struct setting_line *line, const char *name, struct error *err)
{
    const char *before = line->value - 1;

    if (line->is_partly_quoted)
        return error_set(err, ERR_INVALID, "write %s with no quotes, or one pair around it all",
                         name);
    return !memmem(before, strcspn(before, "#\r\n"), " ;", 2) ||
           error_set(err, ERR_INVALID,
                     "in %s, a semicolon after a space would begin a comment. Take the space out, "
                     "or begin the comment with #",
                     name);
}

static bool check_format(const char *value, struct error *err)
{
    int64_t format;

    return value_parse_between("format", value, 1, INT32_MAX, &format, err) &&
           (format <= SETTINGS_FORMAT ||
            error_set(err, ERR_INVALID, "format %s needs a newer lull", value));
}

static int note_format(void *context, const char *heading, const char *name, const char *value)
{
    (void)heading;
    if (spelling_alike(name, "format"))
        *(long *)context = strtol(value, NULL, 10);
    return 1;
}

bool settings_check_format(const char *path, struct error *err)
{
    struct text text = {0};
    struct error unused;
    long format = 0;

    if (file_read_text(path, SETTINGS_MAX_BYTES, &text, &unused) && text.size)
        ini_parse_string(text.bytes, note_format, &format);
    text_free(&text);
    return format <= SETTINGS_FORMAT || check_format(word_printf("%ld", format).text, err) ||
           error_prefix(err, "%s", path);
}

static bool find_unset(struct reader *reader, const char *name, const struct setting **setting)
{
    if (!settings_find(reader->table, name, setting, reader->err))
        return reader->part && error_prefix(reader->err, "under [%s]", reader->part);
    const uint64_t bit = UINT64_C(1) << (*setting - reader->table);
    if (reader->seen & bit)
        return error_set(reader->err, ERR_INVALID, "%s is set twice", (*setting)->name);
    reader->seen |= bit;
    return true;
}

/* The value is read from the line itself, since inih knows nothing of quotes. */
static bool take_setting(struct reader *reader, const char *name)
{
    const struct setting_line line = settings_split_line(reader->current);
    const struct setting *setting = NULL;
    char value[SETTING_TEXT_BYTES];

    if (!spelling_alike(name, "format") && !find_unset(reader, name, &setting))
        return false;
    snprintf(value, sizeof value, "%.*s", (int)line.value_size, line.value);
    reader->fault = line.value;
    if (!setting)
        return check_format(value, reader->err);
    return ((!setting->is_list || check_list(&line, setting->name, reader->err)) &&
            settings_assign(setting, value, reader->values, reader->err)) ||
           error_blame(reader->err, setting);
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

    (void)value;
    if (reader->file->check_heading && !reader->file->check_heading(heading, name, reader->err))
        reader->failed = true;
    else if (settings_is_in_part(reader->file, heading, reader->part))
        reader->failed = !take_setting(reader, name);
    else if (reader->parts)
        reader->failed = !list_part(reader->parts, heading, reader->err);
    return 1;
}

/* A block that was copied from a page may still have its fence. */
static bool is_comment(const char *line)
{
    return strchr("#;", *line) || text_starts_with(line, "//") || text_starts_with(line, "```");
}

/* A list, such as a network's proxies, may need more room than inih has for a line. */
static size_t room_for(const struct reader *reader, size_t usual)
{
    const struct word name = word_printf(
        "%.*s", (int)LESSER(strcspn(reader->current, " \t=:\r\n"), NAME_BYTES), reader->current);
    const struct setting *setting;
    struct error unused;

    return settings_find(reader->table, name.text, &setting, &unused) && setting->is_list
               ? SETTING_TEXT_BYTES - 1
               : usual;
}

static bool check_form(struct reader *reader, size_t size, size_t most)
{
    const char *line = reader->current;

    if (size > most) {
        reader->fault = line + most;
        return error_set(reader->err, ERR_INVALID, "it is longer than %zu characters", most);
    }
    if (size == 0 || *line == '[' || strcspn(line, "=:") < size)
        return true;
    reader->fault = line + strcspn(line, " \t\r\n");
    return error_set(reader->err, ERR_INVALID, EXPECTED_FORM);
}

/* Hands inih one line without its indent, which it would take for more of the line above. */
static char *next_line(char *line, int room, void *context)
{
    struct reader *reader = context;
    const char *start = reader->next + strspn(reader->next, " \t");
    const size_t size = strcspn(start, "\r\n");

    if (reader->failed || !*start)
        return NULL;
    reader->current = reader->fault = start;
    reader->next = start + size + (text_starts_with(start + size, "\r\n") ? 2 : start[size] != 0);
    const size_t usual = (size_t)room - 3;
    reader->failed = !is_comment(start) &&
                     !check_form(reader, size, size > usual ? room_for(reader, usual) : usual);
    snprintf(line, (size_t)room, "%.*s\n", is_comment(start) ? 0 : (int)LESSER(size, usual), start);
    return reader->failed ? NULL : line;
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
        return error_set(err, ERR_INVALID, "%s line %d: " EXPECTED_FORM ", or a [heading]",
                         file->path, bad_line);
    return !reader.failed ||
           error_prefix(err, "%s %s", file->path, text_place(file->text.bytes, reader.fault).text);
}

bool settings_read(const char *path, const struct setting *table, void *values, struct error *err)
{
    struct settings_file file = {.path = path};
    const bool ok =
        settings_load(&file, err) && settings_parse(&file, NULL, table, values, NULL, err);

    text_free(&file.text);
    return ok;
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
