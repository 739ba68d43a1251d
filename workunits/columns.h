/* A table for people, on stdout, in constant memory. It fits the terminal: reals are rounded if
 * need be, then texts are cut short, and then the last columns are left out. No integer is ever
 * changed, and strangers' text is made safe. */
#pragma once

#include <stdio.h>

#include "common/text.h"

struct columns;

/* `width` is in the screen's columns. */
struct columns *columns_open(FILE *out, int width);
/* On stdout: as wide as its terminal, or in a pipe as wide as need be. */
struct columns *columns_open_stdout(void);
/* On stdout, for values that are typed into other commands: none is cut, though lines may wrap. */
struct columns *columns_open_whole(void);
/* The first row is the header. */
void columns_add_cell(struct columns *table, const char *text);
void columns_end_row(struct columns *table);
/* `cells` is ended by NULL. */
void columns_add_row(struct columns *table, const char *const *cells);
/* Prints the rows so far. If later ones need wider columns, they get the header again. */
void columns_flush(struct columns *table);
/* Prints the rest, and says on stderr what did not fit, followed by `advice` unless that is NULL.
 * It frees the table, which may be NULL. */
void columns_finish(struct columns *table, const char *advice);
