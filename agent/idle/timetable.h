/* The hours of the week in which the owner allows work. No I/O.
 *
 * A rule is days, then spans of time: "mon-fri 22:00-07:00", "Sat, Sun 9-12, 2pm-5pm". Days alone
 * mean all day, and spans alone every day. A span past midnight belongs to the day that it starts
 * on. Rules are separated by ';', or by ',' after a span. "always" and "" allow every hour. */
#pragma once

#include <time.h>

#include "common/text.h"

#define TIMETABLE_MINUTES (7 * 24 * 60)

/* {0} allows every hour. */
struct timetable {
    uint8_t closed[TIMETABLE_MINUTES / 8]; /* private: a bit a minute, from Monday 00:00 */
};

/* A failure leaves `timetable` as it was. */
bool timetable_parse(const char *text, struct timetable *timetable, struct error *err);
bool timetable_allows(const struct timetable *timetable, const struct tm *local);
/* The first minute that is allowed, from `local` on, as "Mon 22:00". */
struct word timetable_next_opening(const struct timetable *timetable, const struct tm *local);
