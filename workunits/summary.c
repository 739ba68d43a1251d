#include "workunits/summary.h"

#include <inttypes.h>

#include "common/command.h"
#include "workunits/progress.h"

static void print_pace(const json_t *batch)
{
    const double per_second = json_number_value(json_object_get(batch, "units_per_second"));
    const int64_t seconds = LESSER(json_integer_at(batch, "seconds_left"), INT64_MAX / 1000);

    if (per_second > 0)
        command_print("  Units finish at %s%s.", progress_rate(per_second).text,
                      seconds > 0
                          ? word_printf(": about %s left", word_duration(1000 * seconds).text).text
                          : "");
}

static void print_activity(const json_t *batch)
{
    const json_t *waiting = json_object_get(batch, "waiting");
    const int64_t leased = json_integer_at(batch, "leased_tasks");
    const bool is_running = text_equal(json_string_at(batch, "state"), "running");

    if (is_running && json_is_true(json_object_get(batch, "on_trial")))
        command_print("  On trial: the rest follow once one of its first few units has run.");
    if (json_integer_at(batch, "withdrawn"))
        command_print("  Withdrawn so far, since a device was caught or barred: %s.",
                      word_count(json_integer_at(batch, "withdrawn"), "result").text);
    if (leased)
        command_print("  Hosts hold %s.", word_count(leased, "task").text);
    if (json_is_object(waiting))
        command_print("  Waiting: %s.", json_string_at(waiting, "detail"));
    else if (is_running && !leased && json_has(batch, "leased_tasks"))
        command_print("  Waiting: hosts that can run it are online, but have not taken it. They "
                      "may be in use, busy with other work, or resting after trouble with it.");
}

void summary_print(const json_t *batch)
{
    const json_t *units = json_object_get(batch, "units");
    const int64_t priority = json_integer_at(batch, "priority");

    command_print("%s: %s. %" PRId64 " of %s valid, %" PRId64 " failed. %s version %" PRId64
                  ", quorum %" PRId64 "%s%s.",
                  json_string_at(batch, "name"), json_string_at(batch, "state"),
                  json_integer_at(units, "valid"),
                  word_count(json_integer_at(units, "total"), "unit").text,
                  json_integer_at(units, "failed"), json_string_at(batch, "app"),
                  json_integer_at(batch, "version"), json_integer_at(batch, "quorum"),
                  json_is_true(json_object_get(batch, "adaptive")) ? ", adaptive" : "",
                  priority ? word_printf(", priority %" PRId64, priority).text : "");
    print_pace(batch);
    print_activity(batch);
    if (json_string_at(batch, "last_problem")[0])
        command_print("  Latest problem: %s", json_string_at(batch, "last_problem"));
}
