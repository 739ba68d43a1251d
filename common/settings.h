/* Settings files. One table gives each setting's name, range, default and comment, and serves
 * both to read a file and to write a commented one. */
#pragma once

#include "common/text.h"

#define SETTINGS_FORMAT 1
#define SETTING_TEXT_BYTES 1024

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
};

/* Every table ends with an empty setting. */
void settings_preset(const struct setting *table, void *values);
/* Sets what the file gives. An error names the line, the setting and what is allowed. */
bool settings_read(const char *path, const struct setting *table, void *values, struct error *err);
/* Settings at their defaults are written as comments. */
bool settings_write(const char *path, const char *heading, const struct setting *table,
                    const void *values, struct error *err);
