#include "agent/idle/machine.h"

#include <stdlib.h>
#include <sys/statvfs.h>

#include "agent/idle/heat.h"
#include "common/clock.h"

#define EAGER_MS 1900
#define IDLE_MS 9900

const char *machine_root(void)
{
    const char *root = getenv("LULL_HOST_ROOT");

    return root ? root : "";
}

static bool is_due(int64_t *read_ms, const struct machine_wish *wish, int64_t now_ms)
{
    if (*read_ms && !wish->has_changed &&
        now_ms - *read_ms < (wish->is_computing ? EAGER_MS : IDLE_MS))
        return false;
    *read_ms = now_ms;
    return true;
}

static void look_at_schedule(struct machine *machine, const struct timetable *timetable)
{
    const time_t now = clock_wall_ms() / 1000;
    struct tm local;

    tzset();
    localtime_r(&now, &local);
    machine->is_scheduled = timetable_allows(timetable, &local);
    if (!machine->is_scheduled)
        machine->opening = timetable_next_opening(timetable, &local);
}

static void look_for_owner(struct machine *machine, const struct machine_wish *wish, int64_t now_ms)
{
    const char *root = machine_root();

    load_look(&machine->load, root, now_ms, wish->own_cpu_ms);
    look_at_schedule(machine, &wish->settings->timetable);
    if (is_due(&machine->power_ms, wish, now_ms))
        machine->power = power_read(root);
    if (is_due(&machine->programs_ms, wish, now_ms) &&
        !programs_find(root, wish->settings->pause_for_programs, machine->program))
        machine->program[0] = '\0';
}

void machine_look(struct machine *machine, const struct machine_wish *wish)
{
    const int64_t now_ms = clock_monotonic_ms();
    struct statvfs disk;

    machine->disk_free_bytes = statvfs(wish->folder, &disk) || !disk.f_blocks
                                   ? -1
                                   : (int64_t)(disk.f_bavail * disk.f_frsize);
    machine->cpu_celsius = wish->uses_cpu ? heat_read_cpu_celsius(machine_root()) : -1;
    if (wish->is_watching)
        look_for_owner(machine, wish, now_ms);
    /* Even with logind, which misses some desktops and may be lost at any moment. */
    if (is_due(&machine->desktop_ms, wish, now_ms))
        machine->has_desktop = programs_find_desktop(machine_root(), &machine->desktop);
    machine->looked_ms = now_ms;
}
