#include "workunits/row_printer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool at_terminal(void)
{
    static int answer = -1;

    if (answer < 0)
        answer = isatty(STDOUT_FILENO);
    return answer;
}

bool row_printer_feeds_screen(void)
{
    struct stat status;

    return isatty(STDERR_FILENO) && fstat(STDOUT_FILENO, &status) == 0 &&
           (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

/* What is still buffered then goes nowhere, and fails no later flush. */
static void forget_reader(struct row_printer *printer)
{
    int fd = open("/dev/null", O_WRONLY | O_CLOEXEC);

    if (fd >= 0)
        dup2(fd, STDOUT_FILENO);
    file_close(&fd);
    clearerr(stdout);
    printer->reader_has_left = true;
}

static bool explain_failure(struct row_printer *printer, struct error *err)
{
    const bool is_broken_pipe = errno == EPIPE;

    error_record_errno(err, "cannot write the output");
    if (is_broken_pipe)
        forget_reader(printer);
    return is_broken_pipe && printer->outlives_reader;
}

bool row_printer_is_wanted(struct row_printer *printer)
{
    struct pollfd out = {STDOUT_FILENO, 0, 0};

    if (poll(&out, 1, 0) == 1 && out.revents & (POLLERR | POLLHUP))
        forget_reader(printer);
    return !printer->reader_has_left || printer->outlives_reader;
}

static bool print_as_sent(struct row_printer *printer, const struct text *row, struct error *err)
{
    struct text safe = {0};

    if (at_terminal()) {
        text_add(&safe, row->bytes,
                 strnlen(row->bytes, row->size - (row->bytes[row->size - 1] == '\n')));
        text_make_printable(safe.bytes);
        text_add_string(&safe, "\n");
        row = &safe;
    }
    const bool ok = fwrite(row->bytes, row->size, 1, stdout) == 1 || explain_failure(printer, err);
    text_free(&safe);
    return ok;
}

/* The mark that keeps a spreadsheet from running a cell is no part of its text. */
static const char *without_mark(const char *cell)
{
    return cell + (cell[0] == '\'' && cell[1] && strchr("=+-@\t\r\n", cell[1]));
}

/* The feed has the event and its cursor before a result's columns, and a reason after them. */
static void add_cells(struct columns *table, const struct cells *cells, bool is_feed)
{
    const int first = is_feed ? 2 : 0, end = cells->count - (is_feed ? 1 : 0);
    const char *cell = cells->text.bytes;

    for (int i = 0; i < end; i++, cell += strlen(cell) + 1)
        if (i >= first)
            columns_add_cell(table, without_mark(cell));
    columns_end_row(table);
}

/* A feed may have nothing but sentences, so its header waits for a result. */
static void add_to_table(struct row_printer *printer, const struct listing *listing)
{
    if (listing->is_header && listing->is_feed)
        return;
    if (!printer->table) {
        printer->table = columns_open_stdout();
        add_cells(printer->table, &listing->header, listing->is_feed);
    }
    if (!listing->is_header)
        add_cells(printer->table, &listing->cells, listing->is_feed);
}

static const char *last_cell(const struct cells *cells)
{
    const char *cell = cells->text.bytes;

    for (int i = 1; i < cells->count; i++)
        cell += strlen(cell) + 1;
    return cell;
}

static void tell_event(struct row_printer *printer, const struct listing *listing)
{
    const int64_t unit = listing_unit(listing);
    const bool is_withdrawn = text_equal(listing->cells.text.bytes, "withdrawn");

    if (printer->table)
        columns_flush(printer->table);
    command_print("%s %s: %s", unit ? word_printf("Unit %" PRId64, unit).text : "A unit",
                  is_withdrawn ? "was withdrawn" : listing->cells.text.bytes,
                  without_mark(last_cell(&listing->cells)));
}

bool row_printer_take(void *context, const struct listing *listing, struct error *err)
{
    struct row_printer *printer = context;

    if (at_terminal())
        progress_clear(printer->bar);
    else if (printer->unit_count)
        listing_show_progress(listing, printer->unit_count);
    if (!printer->as_table)
        return print_as_sent(printer, &listing->row, err);
    if (listing->is_feed && !listing->is_header && listing->cells.count &&
        !text_equal(listing->cells.text.bytes, "valid"))
        tell_event(printer, listing);
    else
        add_to_table(printer, listing);
    return !ferror(stdout) || explain_failure(printer, err);
}

bool row_printer_flush(struct row_printer *printer, struct error *err)
{
    if (at_terminal())
        progress_clear(printer->bar);
    if (printer->table)
        columns_flush(printer->table);
    return (fflush(stdout) == 0 && !ferror(stdout)) || explain_failure(printer, err);
}

void row_printer_finish(struct row_printer *printer)
{
    progress_end(printer->bar);
    columns_finish(printer->table, "--columns chooses some, and --format csv shows all in full.");
    printer->table = NULL;
}
