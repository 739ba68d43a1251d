#include <stdlib.h>

#include "common/npy.h"
#include "tests/fuzz/text.h"
#include "workunits/app_draft.h"
#include "workunits/source_scan.h"
#include "workunits/table_records.h"

static bool read_element(struct input *input, struct arena *arena, struct field *element)
{
    json_t *json = input_json(input_line(input));
    struct error err = {0};
    const bool ok = json && fuzz_outcome(record_read(json, "data", arena, element, &err), &err);

    json_decref(json);
    return ok;
}

static bool count_row(void *context, const void *record, size_t size, struct error *err)
{
    (void)err;
    REQUIRE(record && size > 0);
    ++*(size_t *)context;
    return true;
}

bool fuzz_table(struct input input)
{
    struct arena arena = {0};
    struct error err = {0};
    struct field element;
    int64_t header = 0;
    size_t rows = 0;
    bool ok = read_element(&input, &arena, &element) && element.members;
    int fd;

    REQUIRE_OK(file_open(fuzz_file("table", input.bytes, input.size).text, &fd, NULL, &err), err);
    ok =
        ok && fuzz_outcome(table_records_read(fd, &element, count_row, &rows, &header, &err), &err);
    REQUIRE(!ok || (rows >= 1 && 2 * rows <= input.size + 1));
    file_close(&fd);
    arena_free(&arena);
    return ok;
}

/* What lull writes, it reads back as it is. */
static void check_written_header(const struct field *element, const struct npy_layout *read)
{
    const int64_t size_bytes = read->element_count * (int64_t)element->size_bytes;
    struct npy_layout again;
    struct text header = {0};
    struct error err;

    npy_add_header(&header, element, &read->shape);
    REQUIRE_OK(
        npy_read_header(header.bytes, (int64_t)header.size + size_bytes, element, &again, &err),
        err);
    REQUIRE(again.element_bytes == element->size_bytes &&
            again.element_count == read->element_count);
    for (int i = 0; i < again.move_count; i++)
        REQUIRE(again.moves[i].from == again.moves[i].to);
    free(again.moves);
    text_free(&header);
}

bool fuzz_npy(struct input input)
{
    struct npy_layout layout = {0};
    struct arena arena = {0};
    struct error err = {0};
    struct field element;
    bool ok = read_element(&input, &arena, &element);
    struct text file = input_text(input);

    ok = ok && fuzz_outcome(
                   npy_read_header(file.bytes, (int64_t)input.size, &element, &layout, &err), &err);
    for (int i = 0; ok && i < layout.move_count; i++)
        REQUIRE(layout.moves[i].from + layout.moves[i].size_bytes <= layout.element_bytes &&
                layout.moves[i].to + layout.moves[i].size_bytes <= element.size_bytes);
    if (ok)
        check_written_header(&element, &layout);
    free(layout.moves);
    text_free(&file);
    arena_free(&arena);
    return ok;
}

bool fuzz_source(struct input input)
{
    char *source = input_string(input);
    struct text notes = {0}, text = {0};
    struct tokens tokens = {0};
    struct error err;

    tokens_split(source, &tokens);
    json_t *scan = source_scan(&tokens), *app = json_pack("{si}", "format", APP_FORMAT), *again;
    const bool has_kernels = json_array_size(json_object_get(scan, "kernels")) > 0;
    json_object_update_new(app, app_draft(scan, &notes));
    app_draft_add_text(&text, app);
    REQUIRE_OK(json_parse(text.bytes, text.size, &again, &err), err);
    REQUIRE(json_equal(app, again));
    json_decref(again);
    json_decref(app);
    json_decref(scan);
    text_free(&text);
    text_free(&notes);
    arena_free(&tokens.arena);
    free(source);
    return has_kernels;
}
