/* The readers by which the agent tells whether its owner is using the machine. */
#include <fcntl.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/idle/heat.h"
#include "agent/idle/load.h"
#include "agent/idle/logind.h"
#include "agent/idle/power.h"
#include "agent/idle/programs.h"
#include "agent/idle/terminals.h"
#include "agent/idle/timetable.h"
#include "common/clock.h"
#include "common/process.h"
#include "tests/unit/support.h"

#define WALL_S INT64_C(1700000000)
#define WALL_MS (WALL_S * 1000)

static struct path root;

static int make_root(void **state)
{
    struct error err;

    (void)state;
    return !folder_make_temporary(&root, &err);
}

static int remove_root(void **state)
{
    (void)state;
    folder_remove(root.text);
    return 0;
}

static void put_bytes(const char *name, const char *bytes, size_t size)
{
    struct path path = path_join(root.text, name);

    /* Not folder_make and file_write, which wait for the disk. */
    for (char *slash = path.text + strlen(root.text); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path.text, 0700);
        *slash = '/';
    }
    int fd = open(path.text, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    assert_true(fd >= 0 && file_write_all(fd, bytes, size));
    file_close(&fd);
}

static void put(const char *name, const char *line)
{
    const struct path text = path_printf("%s\n", line);

    put_bytes(name, text.text, strlen(text.text));
}

/* Replaces a folder by files that are given as "a/b=1,a/c=2". */
static void put_only(const char *folder, const char *files)
{
    struct path copy = path_printf("%s", files);

    folder_remove(path_join(root.text, folder).text);
    for (char *rest = copy.text, *value; (value = strsep(&rest, ",")) && value[0];) {
        const char *name = strsep(&value, "=");

        put(path_join(folder, name).text, value);
    }
}

/* An access time of 0 leaves it as it is. The modification time always moves. */
static void put_terminal(const char *name, int64_t access_s)
{
    const struct timespec times[] = {{access_s, access_s ? 0 : UTIME_OMIT}, {0, UTIME_NOW}};

    put_bytes(name, "", 0);
    assert_int_equal(utimensat(AT_FDCWD, path_join(root.text, name).text, times, 0), 0);
}

static void expect_input(struct terminals *terminals, int64_t now_ms, int64_t wall_ms,
                         int64_t input_ms, const char *name)
{
    terminals_look(terminals, root.text, now_ms, wall_ms);
    assert_int_equal(terminals->input_ms, input_ms);
    assert_string_equal(terminals->name, name);
}

static void only_the_first_look_at_terminals_trusts_the_wall_clock(void **state)
{
    struct terminals terminals = {0};

    (void)state;
    put_terminal("dev/tty2", WALL_S - 900);
    put_terminal("dev/tty40", WALL_S - 60);
    put_terminal("dev/pts/3", WALL_S - 300);
    put_terminal("dev/pts/ptmx", WALL_S);
    put_terminal("dev/ttyS0", WALL_S);
    expect_input(&terminals, 1000, WALL_MS, -59000, "tty40");
    assert_int_equal(terminals.count, 3);
    expect_input(&terminals, 2000, WALL_MS - 3600000, -59000, "tty40");
    put_terminal("dev/pts/3", 0);
    expect_input(&terminals, 3000, WALL_MS + 3600000, -59000, "tty40");
    put_terminal("dev/pts/3", WALL_S - 7200);
    expect_input(&terminals, 4000, WALL_MS, 4000, "pts/3");
    put_terminal("dev/tty2", WALL_S + 7200);
    expect_input(&terminals, 5000, WALL_MS, 5000, "tty2");
    put_terminal("dev/pts/700", WALL_S - 7200);
    expect_input(&terminals, 6000, WALL_MS, 6000, "pts/700");
    unlink(path_join(root.text, "dev/pts/700").text);
    expect_input(&terminals, 7000, WALL_MS, 6000, "pts/700");
    assert_int_equal(terminals.count, 3);
    terminals_free(&terminals);
    expect_input(&terminals, 8000, WALL_MS, 8000, "tty2");
    terminals_free(&terminals);
}

static void no_terminals_differs_from_nowhere_to_look(void **state)
{
    struct terminals terminals = {0};

    (void)state;
    expect_input(&terminals, 1000, WALL_MS, INT64_MIN, "");
    assert_int_equal(terminals.count, -1);
    put_terminal("dev/pts/ptmx", WALL_S);
    expect_input(&terminals, 2000, WALL_MS, INT64_MIN, "");
    assert_int_equal(terminals.count, 0);
    terminals_free(&terminals);
}

static void thousands_of_terminals_are_watched_in_turn(void **state)
{
    struct terminals terminals = {0};
    int64_t now_ms = 0;
    int looks = 0;

    (void)state;
    put_terminal("dev/tty63", WALL_S - 100);
    for (int i = 0; i < 2000; i++)
        put_terminal(word_printf("dev/pts/%d", i).text, WALL_S - 100 + (i == 1234));
    expect_input(&terminals, now_ms, WALL_MS, -99000, "pts/1234");
    for (int i = 0; i <= 10; i++) {
        const struct word name = i < 10 ? word_printf("pts/%d", i * 199) : word_printf("tty63");

        put_terminal(path_join("dev", name.text).text, WALL_S);
        for (int turn = 0; !text_equal(terminals.name, name.text); turn++, looks++) {
            assert_in_range(turn, 0, 40);
            terminals_look(&terminals, root.text, now_ms += 40, WALL_MS);
        }
        put_terminal(path_join("dev", name.text).text, WALL_S + 8);
        now_ms += 40;
        expect_input(&terminals, now_ms, WALL_MS, now_ms, name.text);
    }
    assert_true(looks > 40);
    assert_int_equal(terminals.count, 2001);
    terminals_free(&terminals);
}

static void a_real_terminal_shows_input_but_not_output(void **state)
{
    const struct timespec times[] = {{WALL_S, 0}, {WALL_S, 0}};
    struct terminals terminals = {0};
    int far = posix_openpt(O_RDWR | O_NOCTTY);
    char bytes[16];

    (void)state;
    assert_true(far >= 0 && unlockpt(far) == 0);
    int near = open(ptsname(far), O_RDWR | O_NOCTTY);
    assert_int_equal(futimens(near, times), 0);
    /* Through a link, so that nobody else's terminal is seen. */
    put_terminal("dev/pts/ptmx", WALL_S);
    assert_int_equal(symlink(ptsname(far), path_join(root.text, "dev/pts/5").text), 0);
    expect_input(&terminals, 0, WALL_MS + 60000, -60000, "pts/5");
    assert_true(write(near, "out", 3) == 3 && read(far, bytes, sizeof bytes) > 0);
    expect_input(&terminals, 1000, WALL_MS, -60000, "pts/5");
    assert_true(write(far, "in\n", 3) == 3 && read(near, bytes, sizeof bytes) > 0);
    expect_input(&terminals, 2000, WALL_MS, 2000, "pts/5");
    terminals_free(&terminals);
    file_close(&near);
    file_close(&far);
}

struct machine {
    struct load load;
    int64_t now_ms, own_ms;
    int busy, rest;
};

/* A second of 4 cores is 400 ticks, spread here over every column. */
static int pass_second(struct machine *machine, int busy_percent, int own_ms)
{
    const int busy = machine->busy += busy_percent * 4 / 5;
    const int rest = machine->rest += (100 - busy_percent) * 4 / 5;

    put("proc/stat", word_printf("cpu  %d %d %d %d %d %d %d %d %d 0", busy, busy, busy, 3 * rest,
                                 rest, busy, busy, rest, busy)
                         .text);
    load_look(&machine->load, root.text, machine->now_ms += 1000, machine->own_ms += own_ms);
    return machine->load.percent;
}

static void load_is_what_others_used_in_five_seconds(void **state)
{
    struct machine machine = {0};

    (void)state;
    assert_int_equal(pass_second(&machine, 75, 1000), -1);
    for (int i = 0; i < 20; i++)
        assert_int_equal(pass_second(&machine, 75, 1000), 50);
    for (int percent = 40; percent >= 0; percent -= 10)
        assert_int_equal(pass_second(&machine, 25, 1000), percent);
    assert_int_equal(pass_second(&machine, 0, -400), 0);
    assert_int_equal(pass_second(&machine, 0, 2000), 0);
}

static void load_is_unknown_without_two_readings_to_compare(void **state)
{
    struct machine machine = {0};

    (void)state;
    pass_second(&machine, 50, 0);
    assert_int_equal(pass_second(&machine, 50, 0), 50);
    put("proc/stat", "cpu  1 2");
    load_look(&machine.load, root.text, machine.now_ms, 0);
    assert_int_equal(machine.load.percent, -1);
    machine.now_ms += 3600000;
    assert_int_equal(pass_second(&machine, 50, 0), -1);
    machine.busy = 0;
    assert_int_equal(pass_second(&machine, 50, 0), -1);
    assert_int_equal(pass_second(&machine, 100, 0), 100);
}

#define BATTERY(status) "BAT0/type=Battery,BAT0/status=" status ","
#define ADAPTER(online) "AC/type=Mains,AC/online=" online ","
#define USB(online) "ucsi/type=USB,ucsi/online=" online ","

static void only_the_machines_own_battery_counts(void **state)
{
    static const struct {
        const char *files;
        enum power power;
    } cases[] = {
        {"", POWER_NO_BATTERY},
        {USB("0") "m/type=Battery,m/scope=Device,m/status=Discharging", POWER_NO_BATTERY},
        {ADAPTER("1") BATTERY("Unknown") "BAT0/present=0", POWER_NO_BATTERY},
        {ADAPTER("1") BATTERY("Not charging"), POWER_MAINS},
        {ADAPTER("1") BATTERY("Discharging"), POWER_MAINS},
        {ADAPTER("0") BATTERY("Discharging"), POWER_BATTERY},
        {ADAPTER("0") BATTERY("Full"), POWER_BATTERY},
        {ADAPTER("0") BATTERY("Charging"), POWER_MAINS},
        {ADAPTER("0") USB("2") BATTERY("Not charging"), POWER_MAINS},
        {USB("1") BATTERY("Discharging"), POWER_BATTERY},
        {USB("0") BATTERY("Full"), POWER_MAINS},
        {BATTERY("Full") "BAT1/type=Battery,BAT1/status=Discharging", POWER_BATTERY},
        {"u/type=UPS,u/status=Full,u/online=1", POWER_MAINS},
        {ADAPTER("1") "u/type=UPS,u/status=Discharging", POWER_BATTERY},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        put_only("sys/class/power_supply", cases[i].files);
        if (power_read(root.text) != cases[i].power)
            fail_msg("%s gives %d", cases[i].files, power_read(root.text));
    }
}

static void only_the_cpus_sensors_give_its_heat(void **state)
{
    static const struct {
        const char *chips, *zones;
        int celsius;
    } cases[] = {
        {"a/name=drivetemp,a/temp1_input=40000,b/name=amdgpu,b/temp1_input=70000",
         "thermal_zone0/type=acpitz,thermal_zone0/temp=27800", -1},
        {"a/name=coretemp,a/temp1_input=51000,b/name=coretemp,b/temp1_input=63600", "", 64},
        {"a/name=coretemp,a/temp2_input=51000,a/temp4_input=55000", "", 55},
        {"a/name=k10temp,a/temp1_input=77000,a/temp2_label=Tdie,a/temp2_input=50000", "", 50},
        {"a/name=zenpower,a/temp1_input=45000,a/temp2_label=Tctl,a/temp2_input=65000", "", 45},
        {"a/name=k10temp,a/temp1_input=255000", "", -1},
        {"a/name=coretemp", "thermal_zone3/type=x86_pkg_temp,thermal_zone3/temp=58000", 58},
        {"", "thermal_zone0/type=CPU-therm,thermal_zone0/temp=41000", 41},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        put_only("sys/class/hwmon", cases[i].chips);
        put_only("sys/class/thermal", cases[i].zones);
        assert_int_equal(heat_read_cpu_celsius(root.text), cases[i].celsius);
    }
}

/* '|' ends each argument of the command. */
static void put_process(int pid, const char *comm, const char *command, char state, int uid)
{
    struct path bytes = path_printf("%s", command);

    for (char *bar = bytes.text; (bar = strchr(bar, '|'));)
        *bar++ = '\0';
    put_bytes(word_printf("proc/%d/cmdline", pid).text, bytes.text, strlen(command));
    put(word_printf("proc/%d/comm", pid).text, comm);
    put(word_printf("proc/%d/stat", pid).text, word_printf("%d (%s) %c 1", pid, comm, state).text);
    put(word_printf("proc/%d/status", pid).text,
        word_printf("Name:\t%s\nUid:\t%d\t0\t0\t0", comm, uid).text);
}

static void programs_are_found_by_the_names_that_people_know(void **state)
{
    static const char *const cases[][4] = {
        /* comm, command, list, what is found */
        {"blender", "/opt/blender|a.blend|", " obs,, Blender ,", "Blender"},
        {"blender", "blender|", "/usr/bin/blender", "blender"},
        {"blender", "blender|", "blend, blender2, ,", ""},
        {"Main", "/games/A - B/My Game|", "my game", "my game"},
        {"a-very-long-pro", "./a-very-long-program|", "a-very-long-program", "a-very-long-program"},
        {"a-very-long-pro", "./a-very-long-program|", "a-very-long-project", ""},
        {"a-very-long-scr", "sh|-e|./a-very-long-script|", "a-very-long-script",
         "a-very-long-script"},
        {"Main", "C:\\Program Files\\A\\Game.exe||||", "game.EXE", "game.EXE"},
        {"Main", "Z:\\A\\Game.exe save\\1|", "D:\\Game", "Game"},
        {"vim", "vim|/usr/bin/steam|", "steam", ""},
        {"chrome", "/opt/chrome --dir=/a/steam|", "steam", ""},
        {"sshd", "sshd: ada@a/steam|", "steam", ""},
        {"kswapd0", "", "kswapd0", ""},
    };
    char found[NAME_BYTES];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        put_process(7, cases[i][0], cases[i][1], 'S', 1000);
        const bool is_found = programs_find(root.text, cases[i][2], found);
        assert_string_equal(found, cases[i][3]);
        assert_int_equal(is_found, cases[i][3][0] != '\0');
    }
}

static void a_real_program_is_found_until_it_is_a_zombie(void **state)
{
    const struct word name = word_printf("Game %d-with-a-long-name", getpid());
    const struct path link = path_join(root.text, name.text);
    const char *const argv[] = {link.text, "-c", "echo; read -r line <&3", NULL};
    char found[NAME_BYTES];
    int input[2], output[2];
    struct error err;
    siginfo_t ending;
    pid_t pid;

    (void)state;
    assert_int_equal(symlink("/bin/sh", link.text), 0);
    assert_int_equal(pipe2(input, O_CLOEXEC) | pipe2(output, O_CLOEXEC), 0);
    assert_true(
        process_start(&(struct process_setup){argv, NULL, NULL, output[1], input[0]}, &pid, &err));
    close(output[1]);
    assert_int_equal(read(output[0], found, 1), 1);
    assert_true(programs_find("", name.text, found));
    close(input[1]);
    assert_int_equal(waitid(P_PID, pid, &ending, WEXITED | WNOWAIT), 0);
    assert_false(programs_find("", word_printf("%s,%.15s", name.text, name.text).text, found));
    process_wait(pid);
    close(input[0]);
    close(output[0]);
}

static void a_desktop_is_a_real_one_and_a_persons_if_possible(void **state)
{
    struct desktop_process found;

    (void)state;
    put_process(1, "Xvfb", "Xvfb|:9|", 'S', 1000);
    put_process(2, "sway", "", 'Z', 1000);
    put_process(3, "man", "man|Xorg|", 'S', 1000);
    assert_false(programs_find_desktop(root.text, &found));
    put_process(4, "Xorg", "/usr/lib/xorg/Xorg|", 'S', 120);
    assert_true(programs_find_desktop(root.text, &found));
    assert_int_equal(found.uid, 120);
    put_process(5, ".gnome-shell-wr", "/nix/store/a/bin/gnome-shell|", 'S', 1001);
    put_process(6, "X", "X|", 'S', 0);
    assert_true(programs_find_desktop(root.text, &found));
    assert_int_equal(found.uid, 1001);
    assert_string_equal(found.name, "gnome-shell");
}

/* Each minute of the week at which the timetable opens (+) or closes (-). */
static struct text changes(const char *text)
{
    struct timetable timetable;
    struct text shown = {0};
    struct error err;
    bool was_open = false;

    if (!timetable_parse(text, &timetable, &err))
        fail_msg("%s: %s", text, err.message);
    for (int minute = 0; minute < TIMETABLE_MINUTES; minute++) {
        const int day = minute / 1440;
        const struct tm local = {
            .tm_wday = (day + 1) % 7, .tm_hour = minute / 60 % 24, .tm_min = minute % 60};

        if (timetable_allows(&timetable, &local) == was_open)
            continue;
        was_open = !was_open;
        text_printf(&shown, "%c%.2s%02d%02d", was_open ? '+' : '-', &"MoTuWeThFrSaSu"[2 * day],
                    local.tm_hour, local.tm_min);
    }
    return shown;
}

static void timetables_are_read_as_people_write_them(void **state)
{
    static const char *const cases[][2] = {
        {"", "+Mo0000"},
        {" Always ", "+Mo0000"},
        {"0:00-24:00", "+Mo0000"},
        {"fri-mon", "+Mo0000-Tu0000+Fr0000"},
        {"Sat, Sun 9-17", "+Sa0900-Sa1700+Su0900-Su1700"},
        {"sun 10pm-7am", "+Mo0000-Mo0700+Su2200"},
        {"thu-fri 22:00-07:00, sat-sun", "+Th2200-Fr0700+Fr2200"},
        {"fri 18:30-8; weekends", "+Fr1830"},
        {"weekdays", "+Mo0000-Sa0000"},
        {"mon; wed 9-12, 2pm-5:30pm", "+Mo0000-Tu0000+We0900-We1200+We1400-We1730"},
        {"Tuesday \u2013 Weds: 12\u202fAM to noon", "+Tu0000-Tu1200+We0000-We1200"},
        {"mondays and thurs 20.15 - midnight", "+Mo2015-Tu0000+Th2015-Fr0000"},
        {"tue all day, sat 09:00-05:00", "+Tu0000-We0000+Sa0900-Su0500"},
        {"22:00-07:00, tue-sat", "+Mo0000-Mo0700+Mo2200-Su0700+Su2200"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct text shown = changes(cases[i][0]);

        assert_string_equal(text_string(&shown), cases[i][1]);
        text_free(&shown);
    }
}

static void a_doubtful_timetable_is_refused_with_the_part_named(void **state)
{
    static const char *const cases[][2] = {
        {"mon, funday 9-17", "\"funday\" is neither"},
        {"t 9-17", "\"t\" is neither"},
        {"mon-fry", "\"mon-fry\" does not end"},
        {"mon 9-5", "\"9-5\" could mean morning"},
        {"10-7am", "\"10-7am\" could mean morning"},
        {"8-8", "\"8-8\" could mean all day"},
        {"24:00-7", "\"24:00-7\" starts when"},
        {"22:00, sat", "\"22:00\" is not a span"},
        {"22-24:01", "\"22-24:01\" is not a span"},
        {"9:60-17", "\"9:60-17\" is not a span"},
        {"13pm-2pm", "\"13pm-2pm\" is not a span"},
        {"99999999999-1", "is not a span"},
        {"22-7 mon-fri", "\"22-7 mon-fri\" has its days after"},
        {"weekends, weekdays 22-7", "\"weekends, weekdays 22-7\" does not show"},
        {",;", "names no day"},
    };
    struct timetable timetable = {0};
    struct error err;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(timetable_parse(cases[i][0], &timetable, &err));
        support_assert_contains(err.message, cases[i][1]);
        support_assert_contains(err.message, "write it as in");
    }
    assert_false(timetable_parse(path_printf("%1001s", "mon").text, &timetable, &err));
    assert_true(timetable_allows(&timetable, &(struct tm){0}));
}

static void the_next_opening_may_be_next_week(void **state)
{
    struct timetable timetable;
    struct error err;

    (void)state;
    assert_true(timetable_parse("mon 22-7, wed 6:05-8", &timetable, &err));
    assert_string_equal(timetable_next_opening(&timetable, &(struct tm){.tm_wday = 4}).text,
                        "Mon 22:00");
    assert_string_equal(
        timetable_next_opening(&timetable, &(struct tm){.tm_wday = 2, .tm_hour = 7}).text,
        "Wed 06:05");
}

struct watcher {
    sem_t has_view;
    struct logind_view view;
};

static void keep_view(void *context, const struct logind_view *view)
{
    struct watcher *watcher = context;

    watcher->view = *view;
    sem_post(&watcher->has_view);
}

static void a_missing_bus_is_reported(void **state)
{
    struct watcher watcher;

    (void)state;
    setenv("DBUS_SYSTEM_BUS_ADDRESS", "unix:path=/dev/null/bus", 1);
    sem_init(&watcher.has_view, 0, 0);
    struct logind *logind = logind_start(keep_view, &watcher);
    const int status =
        sem_timedwait(&watcher.has_view, &(struct timespec){clock_wall_ms() / 1000 + 60, 0});
    logind_allow_sleep(logind);
    logind_stop(logind);
    assert_int_equal(status, 0);
    assert_false(watcher.view.is_reachable);
    assert_int_equal(watcher.view.login_ms, INT64_MIN);
    support_assert_contains(watcher.view.problem, "cannot reach the system bus");
}

#define WITH_ROOT(test) cmocka_unit_test_setup_teardown(test, make_root, remove_root)

RUN_TESTS(WITH_ROOT(only_the_first_look_at_terminals_trusts_the_wall_clock),
          WITH_ROOT(no_terminals_differs_from_nowhere_to_look),
          WITH_ROOT(thousands_of_terminals_are_watched_in_turn),
          WITH_ROOT(a_real_terminal_shows_input_but_not_output),
          WITH_ROOT(load_is_what_others_used_in_five_seconds),
          WITH_ROOT(load_is_unknown_without_two_readings_to_compare),
          WITH_ROOT(only_the_machines_own_battery_counts),
          WITH_ROOT(only_the_cpus_sensors_give_its_heat),
          WITH_ROOT(programs_are_found_by_the_names_that_people_know),
          WITH_ROOT(a_real_program_is_found_until_it_is_a_zombie),
          WITH_ROOT(a_desktop_is_a_real_one_and_a_persons_if_possible),
          cmocka_unit_test(timetables_are_read_as_people_write_them),
          cmocka_unit_test(a_doubtful_timetable_is_refused_with_the_part_named),
          cmocka_unit_test(the_next_opening_may_be_next_week),
          cmocka_unit_test(a_missing_bus_is_reported))
