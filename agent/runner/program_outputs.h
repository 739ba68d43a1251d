/* Brings a program's outputs out of its scratch folder, once all its processes have gone. Nothing
 * there is trusted: no link is followed, and only a plain file within its limit is opened. */
#pragma once

#include "common/program_client.h"

/* *size_bytes is -1 if the program wrote no such file. ERR_UNIT means that what it left is at
 * fault. After a failure there is nothing at the output's path. */
bool output_bring_out(int scratch_fd, const struct program_file *output, int64_t *size_bytes,
                      struct error *err);
