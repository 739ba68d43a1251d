/* The file that a user gives for an input. Agents see only raw elements, so a .npy file or a text
 * table is converted here. */
#pragma once

#include "common/app.h"
#include "common/file.h"
#include "common/npy.h"

struct input_file {
    struct file_ref ref;    /* of the raw elements */
    struct npy_shape shape; /* where the file tells it */
    int64_t guessed_header; /* see table_records_read */
    bool is_converted;
};

/* Hashes a file, and if it needs converting, writes the raw elements to `converted_path`. `buffer`
 * is NULL for a file that must stay as it is. */
bool input_file_read(const char *path, const struct buffer *buffer, const char *converted_path,
                     struct input_file *file, struct error *err);
