#include "agent/idle/programs.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/os/kernel_file.h"

/* The kernel cuts a process's name to this. */
#define COMM_BYTES 15
#define COMMAND_BYTES 2048
#define LAST_PERSON_UID 60000

/* A part of a string. */
struct name {
    const char *start;
    size_t size;
};

static struct name base_name(const char *start, size_t size)
{
    const char *end = start + size, *base = end;

    while (base > start && base[-1] != '/' && base[-1] != '\\')
        base--;
    while (base < end && (isspace((unsigned char)*base) || *base == '"'))
        base++;
    while (end > base && (isspace((unsigned char)end[-1]) || end[-1] == '"'))
        end--;
    return (struct name){base, (size_t)(end - base)};
}

/* Some programs rewrite their command as one string, arguments and all, or as "name: state". */
static struct name program_name(const char *command)
{
    const char *end = command;

    for (bool in_path = false; *end; end++) {
        in_path |= *end == '/' || *end == '\\';
        if (end[0] == ':' && end[1] == ' ' && !in_path)
            break;
        if (end[0] == ' ' && (end[1] == '/' || (end[1] == '-' && end[2] != ' ') ||
                              (end - command > 4 && strncasecmp(end - 4, ".exe", 4) == 0)))
            break;
    }
    return base_name(command, (size_t)(end - command));
}

static size_t size_without_exe(struct name name)
{
    const bool has_exe = name.size > 4 && strncasecmp(name.start + name.size - 4, ".exe", 4) == 0;

    return has_exe ? name.size - 4 : name.size;
}

static bool is_same(struct name a, struct name b)
{
    const size_t size = size_without_exe(a);

    return size == size_without_exe(b) && strncasecmp(a.start, b.start, size) == 0;
}

/* Takes the next name from a list, and returns whether there was one. */
static bool take_name(const char **list, struct name *name)
{
    while (**list) {
        const size_t size = strcspn(*list, ",");

        *name = base_name(*list, size);
        *list += size + ((*list)[size] == ',');
        if (name->size)
            return true;
    }
    return false;
}

static bool is_zombie(int proc_fd, const char *pid)
{
    const struct word status = kernel_file_line(proc_fd, pid, "stat");
    const char *end = strrchr(status.text, ')');

    return end && (text_starts_with(end, ") Z") || text_starts_with(end, ") X"));
}

struct process {
    struct word comm;
    struct name program;
    char command[COMMAND_BYTES];
    ssize_t command_size;
};

static void read_command(int proc_fd, const char *pid, struct process *process)
{
    process->command_size = kernel_file_read(proc_fd, word_printf("%s/cmdline", pid).text,
                                             process->command, sizeof process->command);
    process->program = program_name(process->command);
}

static bool is_called(const struct process *process, struct name wanted)
{
    const struct name comm = {process->comm.text, strlen(process->comm.text)};

    if (is_same(wanted, comm) || is_same(wanted, process->program))
        return true;
    if (comm.size != COMM_BYTES || wanted.size <= COMM_BYTES ||
        strncasecmp(wanted.start, comm.start, COMM_BYTES) != 0)
        return false;
    /* A script's whole name comes after its interpreter's. */
    for (ssize_t at = 0; at < process->command_size; at += strlen(process->command + at) + 1)
        if (is_same(wanted, program_name(process->command + at)))
            return true;
    return false;
}

struct list_search {
    const char *list;
    struct name found;
};

static bool try_list(void *context, int proc_fd, const char *pid)
{
    struct list_search *search = context;
    struct process process;
    struct name wanted;

    if (!isdigit((unsigned char)pid[0]))
        return true;
    read_command(proc_fd, pid, &process);
    /* The kernel's own threads have no command. */
    if (process.command_size == 0)
        return true;
    process.comm = kernel_file_line(proc_fd, pid, "comm");
    for (const char *rest = search->list; take_name(&rest, &wanted);)
        if (is_called(&process, wanted) && !is_zombie(proc_fd, pid)) {
            search->found = wanted;
            return false;
        }
    return true;
}

static struct word name_show(struct name name)
{
    return word_printf("%.*s", (int)name.size, name.start);
}

bool programs_find(const char *root, const char *list, char found[NAME_BYTES])
{
    struct list_search search = {list, {"", 0}};
    struct name first;

    if (take_name(&list, &first))
        kernel_file_each(root, "/proc", try_list, &search);
    text_copy_printable(found, NAME_BYTES, name_show(search.found).text);
    return search.found.size > 0;
}

/* The real user, since an X server may be set-uid root. */
static uid_t read_uid(int proc_fd, const char *pid)
{
    char status[1024];
    struct stat folder;

    kernel_file_read(proc_fd, word_printf("%s/status", pid).text, status, sizeof status);
    const char *line = strstr(status, "\nUid:");
    if (line)
        return (uid_t)strtoul(line + 5, NULL, 10);
    return fstatat(proc_fd, pid, &folder, 0) == 0 ? folder.st_uid : 0;
}

static bool try_desktop(void *context, int proc_fd, const char *pid)
{
    static const char *const desktops[] = {
        "X",           "Xorg",      "Xorg.bin",     "Xlibre",        "gnome-shell", "gnome-kiosk",
        "mutter",      "cinnamon",  "kwin_wayland", "sway",          "Hyprland",    "hyprland",
        "weston",      "wayfire",   "labwc",        "river",         "niri",        "dwl",
        "cosmic-comp", "gamescope", "gamescope-wl", "enlightenment", "cage",        "hikari",
        "phoc",        "gala",      "miracle-wm",   "miriway-shell", NULL};
    struct desktop_process *found = context;

    if (!isdigit((unsigned char)pid[0]))
        return true;
    struct word name = kernel_file_line(proc_fd, pid, "comm");
    /* Nix runs a program as ".name-wrapped", under its proper name. */
    if (name.text[0] == '.') {
        struct process process;

        read_command(proc_fd, pid, &process);
        name = name_show(process.program);
    }
    if (names_find(desktops, name.text) < 0 || is_zombie(proc_fd, pid))
        return true;
    const uid_t uid = read_uid(proc_fd, pid);
    const bool is_person = uid >= FIRST_PERSON_UID && uid <= LAST_PERSON_UID;
    if (is_person || !found->name[0]) {
        found->uid = uid;
        text_copy_printable(found->name, sizeof found->name, name.text);
    }
    return !is_person;
}

bool programs_find_desktop(const char *root, struct desktop_process *found)
{
    *found = (struct desktop_process){0};
    kernel_file_each(root, "/proc", try_desktop, found);
    return found->name[0] != '\0';
}
