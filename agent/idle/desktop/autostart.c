/* lull-idle autostart: writes the desktop entry that starts this program at each login. */
#include <string.h>
#include <unistd.h>

#include "agent/folder.h"
#include "agent/idle/desktop/commands.h"
#include "common/log.h"

/* A desktop undoes three layers: the file's escapes, then the quotes, then the % codes. */
static void add_argument(struct text *entry, const char *argument)
{
    text_add_string(entry, "\"");
    for (const char *at = argument; *at; at++)
        if (*at == '\\')
            text_add_string(entry, "\\\\\\\\");
        else if (strchr("\"`$", *at))
            text_printf(entry, "\\\\%c", *at);
        else if (*at == '%')
            text_add_string(entry, "%%");
        else
            text_add(entry, at, 1);
    text_add_string(entry, "\"");
}

static bool check_path(const struct path *path, struct error *err)
{
    struct path printable = *path;

    if (strlen(path->text) >= PATH_MAX)
        return error_set(err, ERR_INVALID, "the path %.60s... is too long", path->text);
    text_make_printable(printable.text);
    return text_equal(printable.text, path->text) ||
           error_set(err, ERR_INVALID,
                     "a desktop entry cannot name %.800s, which is not printable UTF-8",
                     printable.text);
}

static void add_entry(struct text *entry, const char *program, const char *folder)
{
    text_add_string(entry, "[Desktop Entry]\n"
                           "Type=Application\n"
                           "Name=lull-idle\n"
                           "Comment=Tells lull-agent whether this desktop is in use\n"
                           "NoDisplay=true\n"
                           "Exec=");
    /* Desktops look for the program before they undo %%, and the format forbids = in its name. */
    if (strpbrk(program, "%="))
        text_add_string(entry, "nice -n 0 ");
    add_argument(entry, program);
    text_add_string(entry, " --dir ");
    add_argument(entry, folder);
    text_add_string(entry, " run\n");
}

static bool run(const struct arguments *arguments, struct error *err)
{
    struct path program = {{0}}, folder, settings;
    struct text entry = {0};

    if (readlink("/proc/self/exe", program.text, sizeof program.text - 1) < 0)
        return error_errno(err, "cannot find this program, since /proc/self/exe is unreadable");
    if (!folder_choose_own(arguments, &folder, err) || !path_make_absolute(&folder, err) ||
        !check_path(&program, err) || !check_path(&folder, err) ||
        !path_for_user("XDG_CONFIG_HOME", ".config", &settings, err))
        return false;
    const struct path autostart = path_join(path_parent(settings.text).text, "autostart");
    const struct path path = path_join(autostart.text, "lull-idle.desktop");

    add_entry(&entry, program.text, folder.text);
    const bool ok = folder_make(autostart.text, 0700, err) &&
                    file_write(path.text, entry.bytes, entry.size, 0644, err);
    text_free(&entry);
    if (!ok)
        return false;
    log_line("Wrote %s. Remove it to undo this.", path.text);
    log_line("Next: log out and in again. If your desktop ignores that folder, as sway and i3 do, "
             "start \"lull-idle%s run\" from its own settings.",
             flag_given(arguments, "dir") ? " --dir DIR" : "");
    return true;
}

const struct command autostart_command = {
    "autostart", "", 0, 0, "Have this desktop start \"lull-idle run\" at each login", NULL, run};
