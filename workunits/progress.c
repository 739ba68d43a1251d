#include "workunits/progress.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "workunits/screen.h"

#define MOST_CELLS 24
#define LEAST_CELLS 8
#define WORDS_COLUMNS 68 /* what the rest of a line usually takes */
#define TERMINAL_EVERY_MS 100
#define LOG_SOONEST_MS 2000
#define LOG_LATEST_MS 600000
#define RATE_LEAST_SPAN_MS 5000
#define LONGEST_FORECAST_SECONDS 1e9

struct word progress_rate(double per_second)
{
    const bool by_minute = per_second < 1, by_hour = per_second * 60 < 1;
    const double amount = per_second * (by_hour ? 3600 : by_minute ? 60 : 1);

    return word_printf(amount < 100 ? "%.3g/%s" : "%.0f/%s", amount,
                       by_hour     ? "h"
                       : by_minute ? "min"
                                   : "s");
}

/* The span grows with the work's age, so that results which come minutes apart have a rate too. */
double progress_measure(struct progress *bar, double done, int64_t now_ms)
{
    const struct progress_mark now = {now_ms, done};

    if (!bar->began_ms)
        bar->began_ms = bar->drawn_ms = now_ms;
    if (!bar->older.at_ms || done < bar->latest_done)
        bar->older = bar->newer = now;
    if (done > bar->latest_done &&
        now_ms - bar->newer.at_ms >= GREATER(RATE_LEAST_SPAN_MS, (now_ms - bar->began_ms) / 8)) {
        bar->older = bar->newer;
        bar->newer = now;
    }
    bar->latest_done = done;
    return (done - bar->older.done) * 1000 / (double)GREATER(now_ms - bar->older.at_ms, 1);
}

static void add_amounts(struct text *words, const struct progress_state *state)
{
    const bool is_bytes = text_equal(state->noun, "byte");
    const int64_t done = (int64_t)state->done, total = (int64_t)state->total;

    if (is_bytes)
        text_printf(words, "%s of %s", word_bytes(done).text, word_bytes(total).text);
    else
        text_printf(words, "%.0f of %s", state->done, word_count(total, state->noun).text);
    if (state->per_second > 0 && is_bytes)
        text_printf(words, ", %s/s", word_bytes((int64_t)state->per_second).text);
    else if (state->per_second > 0)
        text_add_item(words, progress_rate(state->per_second).text);
}

/* The note comes last, since a narrow terminal loses the line's end. */
void progress_add_line(struct text *line, const struct progress_state *state, int cells)
{
    const double fraction = state->total > 0 ? LESSER(state->done / state->total, 1) : 0;
    const double left = state->total - state->done;
    struct text words = {0};

    if (state->noun)
        add_amounts(&words, state);
    if (left > 0 && left < state->per_second * LONGEST_FORECAST_SECONDS) {
        text_add_item(&words, word_duration((int64_t)(1000 * left / state->per_second)).text);
        text_add_string(&words, " left");
    }
    for (int i = 0; i < cells; i++)
        text_printf(line, "%s%c%s", i ? "" : "[", i < (int)(fraction * cells) ? '#' : '.',
                    i + 1 < cells ? "" : "] ");
    text_printf(line, "%3d%%  %s%s%s", (int)(100 * fraction), text_string(&words),
                words.size && state->note[0] ? "; " : "", state->note);
    text_free(&words);
}

static void draw(struct progress *bar, const struct progress_state *state, int columns)
{
    const int cells = LESSER(GREATER(columns - WORDS_COLUMNS, LEAST_CELLS), MOST_CELLS);
    struct text line = {0};

    progress_add_line(&line, state, columns ? cells : 0);
    text_make_printable(line.bytes);
    if (columns)
        line.bytes[screen_fitting_bytes(line.bytes, columns - 1)] = '\0';
    fprintf(stderr, columns ? "\r%s\033[K" : "%s\n", line.bytes);
    bar->is_on_screen = columns;
    text_free(&line);
}

void progress_update(struct progress *bar, struct progress_state state)
{
    const int64_t now_ms = clock_monotonic_ms();
    const double measured = progress_measure(bar, state.done, now_ms);

    if (now_ms - bar->drawn_ms < TERMINAL_EVERY_MS)
        return;
    const int columns = screen_redraws(STDERR_FILENO) ? screen_columns(STDERR_FILENO) : 0;
    const int64_t age_ms = bar->drawn_ms - bar->began_ms;
    if (!columns && now_ms - bar->drawn_ms < LESSER(GREATER(age_ms, LOG_SOONEST_MS), LOG_LATEST_MS))
        return;
    bar->drawn_ms = now_ms;
    if (!(state.per_second > 0))
        state.per_second = measured;
    draw(bar, &state, columns);
}

void progress_count(struct progress *bar, int64_t done, int64_t total, const char *noun,
                    const char *note)
{
    progress_update(bar, (struct progress_state){(double)done, (double)total, noun, .note = note});
}

void progress_show(struct progress *bar, double fraction, const char *note)
{
    progress_update(bar, (struct progress_state){fraction, 1, .note = note});
}

void progress_clear(struct progress *bar)
{
    if (bar->is_on_screen)
        fputs("\r\033[K", stderr);
    bar->is_on_screen = false;
}

void progress_end(struct progress *bar)
{
    progress_clear(bar);
    *bar = (struct progress){0};
}
