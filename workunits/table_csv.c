#include "workunits/table_csv.h"

#include <csv.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/number.h"

#define SEPARATORS ",;\t| "

bool table_csv_open(const struct table_text *text, struct table_csv *csv, struct error *err)
{
    *csv = (struct table_csv){text->file, .parser = memory_new(1, sizeof *csv->parser)};
    csv_init(csv->parser, 0);
    /* It grows by this much at a time. */
    csv_set_blk_size(csv->parser, (size_t)(64 * KIB));
    if (text->longest_bytes > CSV_ROW_MAX_BYTES)
        return error_set(err, ERR_TOO_LARGE, "line %" PRId64 ": it is longer than the limit of %s",
                         text->longest_line, word_bytes(CSV_ROW_MAX_BYTES).text);
    return table_csv_go_to(csv, (struct csv_place){0, 1}, err);
}

void table_csv_close(struct table_csv *csv)
{
    if (csv->parser)
        csv_free(csv->parser);
    free(csv->parser);
    free(csv->buffer);
    table_row_free(&csv->row);
    *csv = (struct table_csv){0};
}

bool table_csv_go_to(struct table_csv *csv, struct csv_place place, struct error *err)
{
    csv->next = place;
    return fseeko(csv->file, place.offset, SEEK_SET) == 0 || error_errno(err, "cannot read it");
}

bool table_csv_next_line(struct table_csv *csv, struct error *err)
{
    const ssize_t size = getline(&csv->buffer, &csv->capacity, csv->file);

    csv->line = size > 0 ? csv->buffer : NULL;
    if (!csv->line)
        return feof(csv->file) || error_errno(err, "cannot read it");
    if (csv->line[size - 1] == '\n')
        csv->line[size - 1] = '\0';
    csv->row.line = csv->next.line++;
    csv->next.offset += size;
    return true;
}

struct splitting {
    struct table_csv *csv;
    char separator;
    bool has_ended;
};

static void take_cell(void *bytes, size_t size, void *context)
{
    const struct splitting *splitting = context;
    struct table_row *row = &splitting->csv->row;

    /* NULL is an empty cell without quotes. */
    if ((bytes || splitting->separator != SEPARATOR_BLANKS) && row->count <= CSV_MAX_CELLS)
        table_row_add(row, bytes ? bytes : "", size, false);
}

static void take_end(int terminator, void *context)
{
    (void)terminator;
    ((struct splitting *)context)->has_ended = true;
}

static int is_space(unsigned char byte)
{
    return byte == ' ';
}

static int is_never_space(unsigned char byte)
{
    (void)byte;
    return false;
}

static struct splitting begin_row(struct table_csv *csv, char separator, bool is_strict)
{
    csv_set_opts(csv->parser, 0);
    csv_fini(csv->parser, NULL, NULL, NULL);
    csv_set_opts(csv->parser, CSV_REPALL_NL | CSV_EMPTY_IS_NULL | (is_strict ? CSV_STRICT : 0));
    csv_set_delim(csv->parser, (unsigned char)separator);
    csv_set_space_func(csv->parser, separator == SEPARATOR_BLANKS ? is_never_space
                                    : separator == '\t'           ? is_space
                                                                  : NULL);
    table_row_clear(&csv->row);
    return (struct splitting){csv, separator, false};
}

static bool feed(struct splitting *splitting, const char *bytes, size_t size)
{
    return csv_parse(splitting->csv->parser, bytes, size, take_cell, take_end, splitting) == size;
}

static bool feed_line(struct splitting *splitting, const char *line)
{
    for (;;) {
        const size_t size = strcspn(line, splitting->separator == SEPARATOR_BLANKS ? "\t\f" : "");

        if (!feed(splitting, line, size) || !feed(splitting, line[size] ? " " : "\n", 1))
            return false;
        if (!line[size])
            return true;
        line += size + 1;
    }
}

bool table_csv_try_split(struct table_csv *csv, const char *line, char separator)
{
    struct splitting splitting = begin_row(csv, separator, false);

    return feed_line(&splitting, line) && splitting.has_ended && csv->row.count <= CSV_MAX_CELLS;
}

/* A stray quote, as in 5" disk, is text. But a row of several lines must keep the rules, or a quote
 * that was never closed would swallow the rows up to the next one. */
bool table_csv_split(struct table_csv *csv, char separator, struct error *err)
{
    const struct csv_place second = csv->next;
    const int64_t line = csv->row.line;

    if (table_csv_try_split(csv, csv->line, separator))
        return true;
    struct splitting splitting = begin_row(csv, separator, true);
    while (csv->line && feed_line(&splitting, csv->line) && !splitting.has_ended &&
           csv->next.offset - second.offset <= CSV_ROW_MAX_BYTES)
        if (!table_csv_next_line(csv, err))
            return false;
    csv->row.line = line;
    if (csv->row.count > CSV_MAX_CELLS)
        return error_set(err, ERR_INVALID,
                         "line %" PRId64 ": it has more than the limit of %d cells", line,
                         CSV_MAX_CELLS);
    return splitting.has_ended ||
           error_set(err, ERR_INVALID,
                     "line %" PRId64 ", column %d: a quote is not closed, or is out of place (in a "
                     "quoted cell, write a quote twice)",
                     line, csv->row.count + 1);
}

/* Excel's way to name the separator: it returns that, or 0. */
static char declared_separator(const char *line)
{
    line += line[0] == '"';
    return (char)(strncasecmp(line, "sep=", 4) == 0 && line[4] > 0 && line[4] != '"' ? line[4] : 0);
}

static bool is_empty(const char *line)
{
    return !line[strspn(line, SEPARATORS "\"")];
}

/* numpy.savetxt puts the header in a comment. */
static char *after_comment_mark(char *line)
{
    const size_t size = strspn(line, "#");

    return size && line[size] != ',' && line[size] != ';' && line[size] != '\t' ? line + size
                                                                                : line;
}

static int count_numbers(const struct table_row *row)
{
    int count = 0;

    for (int i = 0; i < row->filled_count; i++)
        count += number_is_written(table_row_cell(row, i));
    return count;
}

struct candidate {
    struct csv_place place;
    char separator;
    int score, width;
};

struct search {
    csv_scorer *score;
    void *context;
    char declared;
    struct candidate best;
    struct candidate spaced; /* a title has words too, so this counts only with a row below it */
};

static void weigh_line(struct table_csv *csv, struct csv_place place, struct search *search)
{
    const char *line = after_comment_mark(csv->line), declared[] = {search->declared, 0};

    if (search->spaced.score > search->best.score &&
        table_csv_try_split(csv, csv->line, SEPARATOR_BLANKS) && count_numbers(&csv->row) &&
        /* The one more is a row's name, which is then refused as such. */
        (csv->row.count == search->spaced.width || csv->row.count == search->spaced.width + 1))
        search->best = search->spaced;
    search->spaced.score = 0;
    for (const char *at = declared[0] ? declared : SEPARATORS; *at; at++) {
        /* The cells before a quoted line break may be enough to tell a header by. */
        table_csv_try_split(csv, line, *at);
        const int score = search->score(search->context, &csv->row, line != csv->line);
        /* "size,64" above a table is less like its header than "size" is. */
        const struct candidate candidate = {
            place, *at, score && count_numbers(&csv->row) ? score / 2 : score, csv->row.count};

        if (*at == SEPARATOR_BLANKS && !declared[0] && candidate.width > 1)
            search->spaced = candidate;
        else if (candidate.score > search->best.score)
            search->best = candidate;
    }
}

static bool weigh_lines(struct table_csv *csv, struct search *search, struct error *err)
{
    for (int count = 0; count < CSV_HEADER_LINES;) {
        const struct csv_place place = csv->next;

        if (!table_csv_next_line(csv, err))
            return false;
        if (!csv->line)
            break;
        if (is_empty(csv->line))
            continue;
        if (!count++ && declared_separator(csv->line))
            search->declared = declared_separator(csv->line);
        else
            weigh_line(csv, place, search);
    }
    return true;
}

/* A title may have a number in it too, as "Run,5" has. */
static bool looks_like_row(const struct table_row *row, int width)
{
    const int count = count_numbers(row);

    return 2 * count > row->filled_count || (count && width > 2 && row->filled_count == width);
}

/* Sorting a file, or joining two, can leave rows above the header. They must not pass for a title.
 */
static bool pass_titles(struct table_csv *csv, const struct search *search,
                        struct csv_header *header, struct error *err)
{
    const struct candidate *best = &search->best;
    bool is_below_names = false;

    while (csv->next.line < best->place.line) {
        if (!table_csv_next_line(csv, err))
            return false;
        if (!csv->line || is_empty(csv->line) || declared_separator(csv->line))
            continue;
        header->title_count++;
        if (strchr("#%/", csv->line[strspn(csv->line, " \t")]) ||
            !table_csv_try_split(csv, csv->line, best->separator))
            continue;
        if (looks_like_row(&csv->row, best->width) || (is_below_names && count_numbers(&csv->row)))
            return error_set(err, ERR_INVALID,
                             "line %" PRId64 ": it looks like a row, but is above the header, on "
                             "line %" PRId64 " (put a # before it if it is a title)",
                             csv->row.line, best->place.line);
        is_below_names = best->separator != SEPARATOR_BLANKS &&
                         search->score(search->context, &csv->row, false) >= 2 * CSV_SURE_SCORE;
    }
    return true;
}

bool table_csv_find_header(struct table_csv *csv, csv_scorer *score, void *context,
                           struct csv_header *header, struct error *err)
{
    struct search search = {score, .context = context};
    const struct candidate *best = &search.best;

    *header = (struct csv_header){0};
    if (!weigh_lines(csv, &search, err) || !table_csv_go_to(csv, (struct csv_place){0, 1}, err))
        return false;
    if (!best->score)
        return true;
    if (!pass_titles(csv, &search, header, err) || !table_csv_next_line(csv, err))
        return false;
    if (!csv->line)
        return error_set(err, ERR_SYSTEM, "its temporary copy was cut short");
    csv->line = after_comment_mark(csv->line);
    if (!table_csv_split(csv, best->separator, err))
        return false;
    header->line = best->place.line;
    /* With one column, the comma in 2,5 separates nothing. */
    header->separator =
        (char)(csv->row.count > 1 || search.declared ? best->separator : SEPARATOR_NONE);
    return true;
}
