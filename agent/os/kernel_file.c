#include "agent/os/kernel_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/file.h"

ssize_t kernel_file_read(int folder_fd, const char *name, char *bytes, size_t size)
{
    int fd = openat(folder_fd, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const ssize_t got = fd < 0 ? -1 : read(fd, bytes, size - 1);

    file_close(&fd);
    bytes[GREATER(got, 0)] = '\0';
    return got;
}

struct word kernel_file_line(int folder_fd, const char *entry, const char *name)
{
    char path[NAME_MAX + NAME_BYTES];
    struct word line;

    snprintf(path, sizeof path, "%s/%s", entry, name);
    kernel_file_read(folder_fd, path, line.text, sizeof line.text);
    line.text[strcspn(line.text, "\n")] = '\0';
    return line;
}

void kernel_file_each(const char *root, const char *folder,
                      bool (*visit)(void *context, int folder_fd, const char *entry), void *context)
{
    DIR *listing = opendir(path_printf("%s%s", root, folder).text);

    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_name[0] != '.' && !visit(context, dirfd(listing), entry->d_name))
            break;
    closedir(listing);
}
