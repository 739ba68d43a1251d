#include "agent/idle/power.h"

#include "agent/os/kernel_file.h"

struct supplies {
    bool has_battery, is_charging, is_discharging, is_on_ups;
    bool has_adapter, is_adapter_online, is_other_online;
};

static bool says(int folder_fd, const char *supply, const char *name, const char *value)
{
    return text_equal(kernel_file_line(folder_fd, supply, name).text, value);
}

static void note_battery(struct supplies *supplies, int folder_fd, const char *supply, bool is_ups)
{
    if (says(folder_fd, supply, "present", "0"))
        return;
    const struct word status = kernel_file_line(folder_fd, supply, "status");
    const bool is_discharging = text_equal(status.text, "Discharging");

    supplies->has_battery = true;
    supplies->is_charging |= text_equal(status.text, "Charging");
    supplies->is_discharging |= is_discharging;
    supplies->is_on_ups |= is_ups && (is_discharging || says(folder_fd, supply, "online", "0"));
}

static bool note_supply(void *context, int folder_fd, const char *supply)
{
    struct supplies *supplies = context;

    /* A mouse or a headset. Asking for more than its scope could wake it. */
    if (says(folder_fd, supply, "scope", "Device"))
        return true;
    const struct word type = kernel_file_line(folder_fd, supply, "type");
    if (text_equal(type.text, "Battery") || text_equal(type.text, "UPS")) {
        note_battery(supplies, folder_fd, supply, text_equal(type.text, "UPS"));
        return true;
    }
    /* 2 is a USB supply whose voltage can be set. */
    const char online = kernel_file_line(folder_fd, supply, "online").text[0];
    const bool is_online = online == '1' || online == '2';
    if (text_equal(type.text, "Mains")) {
        supplies->has_adapter |= is_online || online == '0';
        supplies->is_adapter_online |= is_online;
    } else {
        supplies->is_other_online |= is_online;
    }
    return true;
}

enum power power_read(const char *root)
{
    struct supplies supplies = {0};

    kernel_file_each(root, "/sys/class/power_supply", note_supply, &supplies);
    if (!supplies.has_battery)
        return POWER_NO_BATTERY;
    if (supplies.is_on_ups)
        return POWER_BATTERY;
    /* A battery may discharge on mains, down to its charge limit. */
    if (supplies.is_adapter_online)
        return POWER_MAINS;
    /* A USB port may be online while it feeds a phone, or with too weak a charger. */
    if (supplies.is_discharging)
        return POWER_BATTERY;
    if (supplies.is_other_online || supplies.is_charging)
        return POWER_MAINS;
    return supplies.has_adapter ? POWER_BATTERY : POWER_MAINS;
}
