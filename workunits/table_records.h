/* A text table, with a row for each record of a buffer. */
#pragma once

#include "common/record.h"

#define RECORDS_MAX_BYTES GIB

/* Takes each record in turn, with its padding zeroed. */
typedef bool table_sink(void *context, const void *record, size_t size, struct error *err);

/* Errors name the line. *guessed_header is set to the number of a line that was taken for a header,
 * though it does not have the fields' names. */
bool table_records_read(int fd, const struct field *record, table_sink *sink, void *context,
                        int64_t *guessed_header, struct error *err);
