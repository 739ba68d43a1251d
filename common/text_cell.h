/* Users' text in a row, where it must stay text. */
#pragma once

#include "common/text.h"

/* A JSON string. `string` is UTF-8. */
void text_cell_add_json(struct text *out, const char *string);
/* A cell of CSV. An apostrophe goes before whatever a spreadsheet would take for a formula. */
void text_cell_add_csv(struct text *out, const char *string);
/* The same for a file's name, which gets "./" instead, and so still names the same file. */
void text_cell_add_file_name(struct text *out, const char *name);
