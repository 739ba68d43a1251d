#include "common/spelling.h"

#include <ctype.h>
#include <string.h>

#include "common/text.h"

#define SEPARATORS " \t_-"
#define MOST_SLIPS 3
#define LEAST_PART_LETTERS 3

bool spelling_alike(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, SEPARATORS);
        b += strspn(b, SEPARATORS);
        if (!*a || tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return !*a && !*b;
    }
}

int spelling_find(const char *const *names, const char *typed)
{
    int place = names_find(names, typed), alike_count = 0;

    if (place >= 0)
        return place;
    for (int i = 0; names[i]; i++)
        if (spelling_alike(names[i], typed)) {
            place = i;
            alike_count++;
        }
    return alike_count == 1 ? place : -1;
}

/* In lower case, with no separators, and cut short so that no comparison is costly. */
static struct word letters_of(const char *name)
{
    struct word letters = {0};

    for (size_t size = 0; *name && size + 1 < sizeof letters.text; name++)
        if (!strchr(SEPARATORS, *name))
            letters.text[size++] = (char)tolower((unsigned char)*name);
    return letters;
}

/* The fewest letters to add, drop, change or swap with a neighbour, to make one into the other. */
static int count_slips(const char *a, const char *b)
{
    const size_t a_size = strlen(a), b_size = strlen(b);
    int rows[3][sizeof(struct word)] = {0};

    for (size_t i = 0; i <= a_size; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];

        for (size_t j = 0; j <= b_size; j++) {
            if (i == 0 || j == 0) {
                row[j] = (int)(i + j);
                continue;
            }
            row[j] = LESSER(above[j], row[j - 1]) + 1;
            row[j] = LESSER(row[j], above[j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = LESSER(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_size % 3][b_size];
}

void guess_offer(struct guess *guess, const char *name)
{
    const struct word typed = letters_of(guess->typed), known = letters_of(name);
    const size_t typed_size = strlen(typed.text), known_size = strlen(known.text);
    const int slips = count_slips(typed.text, known.text);
    const bool is_slip = slips <= (int)LESSER(GREATER(typed_size, known_size) / 3, MOST_SLIPS);
    /* As "temp" or "temperature (K)" for temperature. */
    const bool is_part =
        LESSER(typed_size, known_size) >= LEAST_PART_LETTERS &&
        (strstr(known.text, typed.text) || text_starts_with(typed.text, known.text));
    const int distance = is_slip ? slips : MOST_SLIPS + slips;

    if ((is_slip || is_part) && (!guess->name || distance < guess->distance))
        *guess = (struct guess){guess->typed, name, distance};
}

struct guess guess_among(const char *const *names, const char *typed)
{
    struct guess guess = {.typed = typed};

    for (int i = 0; names[i]; i++)
        guess_offer(&guess, names[i]);
    return guess;
}

bool guess_append(struct guess guess, struct error *err)
{
    if (guess.name)
        error_append(err, " (did you mean \"%s\"?)", guess.name);
    return false;
}

bool guess_append_list(const char *const *names, const char *typed, struct error *err)
{
    names_append(names, err);
    return guess_append(guess_among(names, typed), err);
}
