/* Settings files. One table gives each setting's name, range, default and comment, and serves
 * both to read a file and to write a commented one. */
#pragma once

#include "common/text.h"

#define SETTINGS_FORMAT 1
#define SETTING_TEXT_BYTES 1024
#define SETTINGS_MAX_PARTS 32

enum setting_kind {
    SETTING_TEXT,   /* char[SETTING_TEXT_BYTES] */
    SETTING_NUMBER, /* int64_t */
    SETTING_SWITCH, /* bool */
    SETTING_CHOICE, /* int */
};

struct setting {
    const char *name;
    enum setting_kind kind;
    size_t offset; /* in the program's own struct */
    const char *preset;
    const char *help; /* may hold several lines */
    int64_t least, greatest;
    const char *const *choices;
    bool (*check)(const char *text, struct error *err); /* of a text; may be NULL */
    bool is_list; /* so that what would be dropped from its line as a comment may be more of it */
};

struct settings_file {
    const char *path;
    const char *part_prefix; /* a [heading] that begins so starts a part; NULL if none does */
    struct text text;
    /* Whether that setting may stand under that heading, which is "" for none. May be NULL. */
    bool (*check_heading)(const char *heading, const char *name, struct error *err);
};

/* The headings of a file's parts. */
struct settings_parts {
    char names[SETTINGS_MAX_PARTS][NAME_BYTES];
    int count;
};

/* Every table ends with an empty setting. */
void settings_preset(const struct setting *table, void *values);
/* Sets what the file gives. An error names the line, the column and what is allowed; if it is in
 * a value, that setting is its culprit. */
bool settings_read(const char *path, const struct setting *table, void *values, struct error *err);
/* Settings at their defaults are written as comments. */
bool settings_write(const char *path, const char *heading, const struct setting *table,
                    const void *values, struct error *err);

/* Fails only if a later version wrote the file, whatever else is wrong with it. */
bool settings_check_format(const char *path, struct error *err);

/* settings_read in two steps, for a file with parts. The caller frees file->text. */
bool settings_load(struct settings_file *file, struct error *err);
/* Reads one part, or with NULL what lies outside them, and then lists them in `parts` if it can. */
bool settings_parse(const struct settings_file *file, const char *part, const struct setting *table,
                    void *values, struct settings_parts *parts, struct error *err);
/* Sets one line in file->text, or removes it if `value` is NULL. The value is checked by assigning
 * it to `scratch`. Defined in settings_edit.c. */
bool settings_edit(struct settings_file *file, const char *part, const struct setting *table,
                   const char *name, const char *value, void *scratch, struct error *err);

bool settings_is_in_part(const struct settings_file *file, const char *heading, const char *part);
bool settings_find(const struct setting *table, const char *name, const struct setting **setting,
                   struct error *err);
bool settings_assign(const struct setting *setting, const char *text, void *values,
                     struct error *err);
void settings_add_value(struct text *text, const struct setting *setting, const void *values);

/* These point into the line. */
struct setting_line {
    const char *value; /* without its quotes */
    size_t value_size;
    const char *comment;   /* with the spaces before it, or else the line's end */
    bool is_partly_quoted; /* as in "a", "b": the quotes are then part of the value */
};

/* `start` must have = or : before its line ends. Both are defined in settings_line.c. */
struct setting_line settings_split_line(const char *start);
void settings_add_line(struct text *text, const char *name, const char *value);
