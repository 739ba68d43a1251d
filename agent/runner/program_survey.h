/* Looks at a program's processes from outside, through the /proc of their own namespace. */
#pragma once

#include "common/base.h"

/* The memory that they hold: their own, what they share, their page tables and what is in swap.
 * Past `limit_bytes` it counts again, slowly, so that a page that several hold counts once. */
int64_t survey_memory_bytes(int proc_fd, int64_t limit_bytes);
/* Whether any of their threads is running, or would run if woken. */
bool survey_is_awake(int proc_fd);
/* What the whole machine has left. */
int64_t survey_available_bytes(void);
