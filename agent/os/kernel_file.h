/* The small files of /proc and /sys, read often: no allocation, and no message to compose. */
#pragma once

#include <sys/types.h>

#include "common/text.h"

/* Reads the start of `name`, which is relative to `folder_fd`, and puts a NUL after it. Returns
 * the size, or -1 with `bytes` empty. */
ssize_t kernel_file_read(int folder_fd, const char *name, char *bytes, size_t size);
/* The first line of entry/name, or "" if it cannot be read. */
struct word kernel_file_line(int folder_fd, const char *entry, const char *name);
/* Calls `visit` for each entry of root + folder, until it returns false. */
void kernel_file_each(const char *root, const char *folder,
                      bool (*visit)(void *context, int folder_fd, const char *entry),
                      void *context);
