#include "tests/fuzz/mutate.h"

#include <stdlib.h>
#include <string.h>

#include "common/json.h"

#define STRING_MAX_BYTES 1100

/* A place for a value: under a key of an object, or at an index of a list. */
struct spot {
    json_t *owner, *value;
    const char *key;
    size_t index;
};

static void visit_spots(struct dice *dice, json_t *owner, struct spot *chosen, size_t *seen)
{
    const char *key;
    json_t *value;
    size_t index;

    json_object_foreach(owner, key, value) {
        if (dice_below(dice, ++*seen) == 0)
            *chosen = (struct spot){owner, value, key, 0};
        visit_spots(dice, value, chosen, seen);
    }
    json_array_foreach(owner, index, value) {
        if (dice_below(dice, ++*seen) == 0)
            *chosen = (struct spot){owner, value, NULL, index};
        visit_spots(dice, value, chosen, seen);
    }
}

static struct spot choose_spot(struct dice *dice, json_t *document)
{
    struct spot spot = {0};

    visit_spots(dice, document, &spot, &(size_t){0});
    return spot;
}

static json_t *odd_value(struct dice *dice)
{
    static const char *const values[] = {"null",
                                         "true",
                                         "false",
                                         "[]",
                                         "{}",
                                         "\"\"",
                                         "[[]]",
                                         "0",
                                         "1",
                                         "2",
                                         "-1",
                                         "-0.0",
                                         "0.5",
                                         "1e308",
                                         "-1e308",
                                         "5e-324",
                                         "1e18",
                                         "1e19",
                                         "3e38",
                                         "4e38",
                                         "\"NaN\"",
                                         "\"18446744073709551615\"",
                                         "\"\\u001b[2J\\u202e\\u00e9\"",
                                         "9223372036854775807",
                                         "-9223372036854775808"};

    if (dice_below(dice, 2))
        return json_loads(DICE_PICK(dice, values), JSON_DECODE_ANY, NULL);
    const json_int_t power = (json_int_t)1 << dice_below(dice, dice_below(dice, 2) ? 12 : 63);
    return json_integer(power + (json_int_t)dice_below(dice, 3) - 1);
}

static json_t *changed_string(byte_mutator *mutate_bytes, const char *string)
{
    char bytes[STRING_MAX_BYTES + 1];
    const size_t size = strnlen(string, STRING_MAX_BYTES);

    memcpy(bytes, string, size);
    bytes[mutate_bytes((uint8_t *)bytes, size, LESSER(size + 32, STRING_MAX_BYTES))] = '\0';
    json_t *changed = json_string(bytes);
    return changed ? changed : json_printable(bytes);
}

static void put(struct spot spot, json_t *value)
{
    if (spot.key)
        json_object_set_new(spot.owner, spot.key, value);
    else
        json_array_set_new(spot.owner, spot.index, value);
}

/* Limits on counts are reached by the dozen, or never. */
static void repeat(struct spot spot, size_t times)
{
    for (size_t i = 0; i < times; i++) {
        if (spot.key)
            json_object_set_new(spot.owner, word_printf("%.60s%zu", spot.key, i).text,
                                json_deep_copy(spot.value));
        else
            json_array_insert_new(spot.owner, spot.index, json_deep_copy(spot.value));
    }
}

static void graft(struct spot spot, struct spot other)
{
    if (spot.key)
        json_object_set_new(spot.owner, other.key ? other.key : spot.key,
                            json_deep_copy(other.value));
    else
        json_array_insert_new(spot.owner, spot.index, json_deep_copy(other.value));
}

static void change_document(struct dice *dice, byte_mutator *mutate_bytes, json_t *document)
{
    const struct spot spot = choose_spot(dice, document), other = choose_spot(dice, document);
    const size_t how = dice_below(dice, 9);

    if (!spot.owner || !other.owner)
        return;
    if (how == 0 && spot.key)
        json_object_del(spot.owner, spot.key);
    else if (how == 0)
        json_array_remove(spot.owner, spot.index);
    else if (how == 1)
        repeat(spot, dice_below(dice, 8) ? 1 : (size_t)1 << dice_below(dice, 8));
    else if (how == 2)
        graft(spot, other);
    else if (how == 3)
        put(spot, json_deep_copy(other.value));
    else if (how == 4 && other.key)
        put(spot, json_string(other.key));
    else if (how >= 6 && json_is_string(spot.value))
        put(spot, changed_string(mutate_bytes, json_string_value(spot.value)));
    else
        put(spot, odd_value(dice));
}

/* Returns `size` where there is none. */
static size_t choose_object(struct dice *dice, const uint8_t *bytes, size_t size)
{
    size_t chosen = size, seen = 0;

    for (size_t at = 0, column = 0; at < size; column = bytes[at++] == '\n' ? 0 : column + 1)
        if (column < 2 && bytes[at] == '{' && dice_below(dice, ++seen) == 0)
            chosen = at;
    return chosen;
}

size_t mutate(struct dice *dice, byte_mutator *mutate_bytes, uint8_t *bytes, size_t size,
              size_t room)
{
    const size_t start = dice_below(dice, 4) ? choose_object(dice, bytes, size) : size;
    json_error_t stop;
    json_t *document = start < size ? json_loadb((const char *)bytes + start, size - start,
                                                 JSON_DISABLE_EOF_CHECK, &stop)
                                    : NULL;

    if (!document)
        return mutate_bytes(bytes, size, room);
    change_document(dice, mutate_bytes, document);
    const size_t end = start + (size_t)stop.position;
    const size_t new_end = start + json_dumpb(document, NULL, 0, JSON_COMPACT);
    const bool fits = new_end + (size - end) <= room;
    if (fits) {
        memmove(bytes + new_end, bytes + end, size - end);
        json_dumpb(document, (char *)bytes + start, new_end - start, JSON_COMPACT);
    }
    json_decref(document);
    return fits ? new_end + (size - end) : mutate_bytes(bytes, size, room);
}
