/* A CUDA source as tokens, with its macros expanded and its own headers read in. The system's
 * headers are left out, so it needs no toolkit. */
#pragma once

#include "common/arena.h"
#include "common/text.h"

#define SOURCE_MAX_BYTES (16 * MIB)
#define SOURCE_MAX_FILES 256

/* Start from {0}; the holder frees the arena. */
struct tokens {
    const char **list;
    int count;
    struct word missing; /* the first header in quotes that was not found, or "" */
    struct arena arena;
};

bool tokens_read(const char *path, struct tokens *tokens, struct error *err);
/* For text that has been preprocessed. */
void tokens_split(const char *text, struct tokens *tokens);

/* "" outside the list. */
const char *tokens_at(const struct tokens *tokens, int place);
bool tokens_is(const struct tokens *tokens, int place, const char *word);
/* The place after a token, or after the partner of an opening bracket: (, [ or {. */
int tokens_after(const struct tokens *tokens, int place);
/* The place after the partner of a template's <. */
int tokens_after_angles(const struct tokens *tokens, int place);
/* The first place of `word` from `first` on, outside of brackets; or `end`. */
int tokens_find(const struct tokens *tokens, int first, int end, const char *word);
/* Adds them as a person would write them. */
void tokens_add_text(struct text *text, const struct tokens *tokens, int first, int end);
