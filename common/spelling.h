/* Names as people type them: "Max Steps" for max_steps, and "did you mean" for a slip. */
#pragma once

#include "common/error.h"

/* Whether they differ in nothing but case, spaces, underscores and dashes. */
bool spelling_alike(const char *a, const char *b);
/* The place of `typed` in a list that ends with NULL, or else that of the only name that is alike,
 * or -1. */
int spelling_find(const char *const *names, const char *typed);

/* The search for what was meant. Start from {.typed = ...}, and offer each name that would do. */
struct guess {
    const char *typed;
    const char *name; /* the nearest so far, or NULL if none is near */
    int distance;
};

void guess_offer(struct guess *guess, const char *name);
/* Offers each of a list that ends with NULL. */
struct guess guess_among(const char *const *names, const char *typed);
/* Appends ` (did you mean "NAME"?)` to a message, if a name was near. Returns false. */
bool guess_append(struct guess guess, struct error *err);
/* Appends ": " and a list that ends with NULL, and then the guess among it. Returns false. */
bool guess_append_list(const char *const *names, const char *typed, struct error *err);
