/* Terminals: how wide one is, and how much of it some UTF-8 text takes. */
#pragma once

#include "common/base.h"

/* 80 where the terminal does not say. */
int screen_columns(int fd);
/* Whether it is a terminal that can draw a line again. */
bool screen_redraws(int fd);
/* A wide character takes two columns, and a combining one none. */
int screen_width(const char *string);
/* The size of the longest start of `string` that fits, in whole characters. */
size_t screen_fitting_bytes(const char *string, int columns);
