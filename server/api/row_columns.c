#include "server/api/row_columns.h"

#include <stdlib.h>
#include <string.h>

#include "common/spelling.h"
#include "common/text_cell.h"

#define NAMES_SHOWN 24

bool column_is_text(const struct column *column)
{
    return column->kind != COLUMN_UNIT && column->kind != COLUMN_PARAM &&
           column->kind != COLUMN_RESULT;
}

static void add(struct columns *columns, struct arena *arena, struct column column)
{
    columns->items = arena_grow(arena, columns->items, columns->count, sizeof column);
    columns->items[columns->count++] = column;
    columns->kinds |= 1U << column.kind;
}

struct result_walk {
    struct columns *columns;
    struct arena *arena;
    int output;
};

static void add_field(void *context, const char *path, enum scalar type, size_t offset)
{
    const struct result_walk *walk = context;

    add(walk->columns, walk->arena,
        (struct column){arena_string(walk->arena, path), COLUMN_RESULT, type, walk->output,
                        offset});
}

void columns_of_app(struct columns *all, struct arena *arena, const struct app *app,
                    const json_t *labels, uint64_t named)
{
    add(all, arena, (struct column){"unit", COLUMN_UNIT, .type = SCALAR_U32});
    for (int i = 0; i < app->param_count; i++)
        add(all, arena,
            (struct column){app->params[i].name, COLUMN_PARAM, app->params[i].type, .place = i});
    for (int i = 0; i < app->buffer_count; i++)
        if (app->buffers[i].role == ROLE_INPUT && named >> i & 1)
            add(all, arena,
                (struct column){
                    arena_string(arena, word_printf("%s.name", app->buffers[i].name).text),
                    COLUMN_INPUT, .place = i});
    for (size_t i = 0; i < json_array_size(labels); i++)
        add(all, arena,
            (struct column){arena_string(arena, json_string_value(json_array_get(labels, i))),
                            .kind = COLUMN_LABEL});
    for (int i = 0; i < app->output_count; i++)
        if (app->buffers[app->outputs[i]].role == ROLE_RESULT)
            record_each_scalar(&app->buffers[app->outputs[i]].element, add_field,
                               &(struct result_walk){all, arena, i});
}

static const struct column *find_exactly(const struct columns *all, const char *name)
{
    for (int i = 0; i < all->count; i++)
        if (text_equal(all->items[i].name, name))
            return &all->items[i];
    return NULL;
}

static bool refuse_name(const char **names, int count, const char *name, struct error *err)
{
    const struct guess guess = guess_among(names, name);

    error_record(err, ERR_INVALID, "there is no column \"%.60s\"", name);
    guess_append(guess, err);
    error_append(err, "; the %s are", count > NAMES_SHOWN ? "first columns" : "columns");
    names[LESSER(count, NAMES_SHOWN)] = NULL;
    return names_append(names, err);
}

bool columns_find(const struct columns *all, const char *name, const struct column **column,
                  struct error *err)
{
    if ((*column = find_exactly(all, name)))
        return true;
    const char **names = memory_new((size_t)all->count + 1, sizeof *names);
    for (int i = 0; i < all->count; i++)
        names[i] = all->items[i].name;
    const int place = spelling_find(names, name);
    *column = &all->items[GREATER(place, 0)];
    if (place < 0)
        refuse_name(names, all->count, name, err);
    free(names);
    return place >= 0;
}

size_t columns_name_size(const struct columns *all, const char *text, const char *ends)
{
    size_t longest = strcspn(text, ends);

    for (int i = 0; i < all->count && all->items[i].kind <= COLUMN_LABEL; i++) {
        if (!text_starts_with(text, all->items[i].name))
            continue;
        size_t size = strlen(all->items[i].name);
        size += strspn(text + size, " ");
        if (size > longest && strchr(ends, text[size]))
            longest = size;
    }
    return longest;
}

bool columns_choose(struct columns *chosen, struct arena *arena, const struct columns *all,
                    const char *list, struct error *err)
{
    const struct column *column;

    for (char *name = arena_string(arena, list), *next; name; name = next) {
        const size_t size = columns_name_size(all, name, ",");

        next = name[size] ? name + size + 1 : NULL;
        name[size] = '\0';
        if (chosen->count == COLUMNS_MOST_CHOSEN)
            return error_set(err, ERR_INVALID, "it names more than the limit of %d",
                             COLUMNS_MOST_CHOSEN);
        if (!columns_find(all, name, &column, err))
            return false;
        add(chosen, arena, *column);
    }
    return true;
}

/* An app or a submitter may have used the name. */
static void add_for_feed(struct columns *feed, struct arena *arena, const struct columns *inner,
                         const char *name, enum column_kind kind)
{
    struct text free_name = {0};

    for (int prefixes = 0; !prefixes || find_exactly(inner, free_name.bytes); prefixes++) {
        text_clear(&free_name);
        for (int i = 0; i < prefixes; i++)
            text_add_string(&free_name, "feed.");
        text_add_string(&free_name, name);
    }
    add(feed, arena, (struct column){arena_string(arena, free_name.bytes), .kind = kind});
    text_free(&free_name);
}

void columns_of_feed(struct columns *feed, struct arena *arena, const struct columns *inner)
{
    add_for_feed(feed, arena, inner, "event", COLUMN_EVENT);
    add_for_feed(feed, arena, inner, "cursor", COLUMN_CURSOR);
    for (int i = 0; i < inner->count; i++)
        add(feed, arena, inner->items[i]);
    add_for_feed(feed, arena, inner, "reason", COLUMN_REASON);
}

void column_add_description(struct text *out, const struct column *column)
{
    static const char *const kinds[] = {"unit", "param", "input", "label", "result"};

    text_add_string(out, "{\"name\":");
    text_cell_add_json(out, column->name);
    text_printf(out, ",\"kind\":\"%s\",\"type\":\"%s\"}",
                column->kind < COUNT_OF(kinds) ? kinds[column->kind] : "feed",
                column_is_text(column) ? "text" : scalar_names[column->type]);
}
