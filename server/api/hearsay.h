/* A batch's troubles, as they are told to those who are not its insiders. Such a caller may hold a
 * task of the unit in question, so it learns neither which unit that is nor what was reported. */
#pragma once

#include "common/json.h"

/* For a batch's last_problem, as schedule_note_problem words it. */
json_t *hearsay_of_problem(const char *problem);
/* For an obstacle's detail. */
json_t *hearsay_of_obstacle(const char *detail);
