#include "agent/idle/heat.h"

#include <stdlib.h>
#include <string.h>

#include "agent/os/kernel_file.h"

/* Sensors that are absent or broken report 0, or values far past this. */
#define HOTTEST_CELSIUS 150
#define CORES_MOST 32

static int read_celsius(int folder_fd, const char *device, const char *name)
{
    const long thousandths = strtol(kernel_file_line(folder_fd, device, name).text, NULL, 10);

    if (thousandths <= 0 || thousandths > HOTTEST_CELSIUS * 1000)
        return -1;
    return (int)(thousandths + 500) / 1000;
}

static int read_chip(int folder_fd, const char *chip)
{
    /* Where AMD gives Tdie as well, the first sensor is Tctl, which is up to 27 degrees higher. */
    const bool has_die = text_equal(kernel_file_line(folder_fd, chip, "temp2_label").text, "Tdie");
    int hottest = read_celsius(folder_fd, chip, has_die ? "temp2_input" : "temp1_input");

    if (hottest >= 0)
        return hottest;
    /* Only without a sensor for the package, because reading a core's sensor wakes the core. */
    for (int i = 2; i < 2 + CORES_MOST; i++) {
        const int celsius = read_celsius(folder_fd, chip, word_printf("temp%d_input", i).text);

        hottest = GREATER(hottest, celsius);
    }
    return hottest;
}

static bool note_chip(void *context, int folder_fd, const char *chip)
{
    static const char *const drivers[] = {"coretemp", "k10temp",     "k8temp",
                                          "zenpower", "cpu_thermal", NULL};
    int *hottest = context;

    if (names_find(drivers, kernel_file_line(folder_fd, chip, "name").text) >= 0) {
        const int celsius = read_chip(folder_fd, chip);

        *hottest = GREATER(*hottest, celsius);
    }
    return true;
}

static bool note_zone(void *context, int folder_fd, const char *zone)
{
    int *hottest = context;

    if (!text_starts_with(zone, "thermal_zone"))
        return true;
    const struct word type = kernel_file_line(folder_fd, zone, "type");
    if (text_equal(type.text, "x86_pkg_temp") ||
        (strcasestr(type.text, "cpu") && !strcasestr(type.text, "gpu"))) {
        const int celsius = read_celsius(folder_fd, zone, "temp");

        *hottest = GREATER(*hottest, celsius);
    }
    return true;
}

int heat_read_cpu_celsius(const char *root)
{
    int hottest = -1;

    kernel_file_each(root, "/sys/class/hwmon", note_chip, &hottest);
    if (hottest < 0)
        kernel_file_each(root, "/sys/class/thermal", note_zone, &hottest);
    return hottest;
}
