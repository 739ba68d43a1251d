/* Whether the machine runs on a battery: its own, or that of a UPS that the kernel knows of. */
#pragma once

enum power {
    POWER_NO_BATTERY,
    POWER_MAINS,
    POWER_BATTERY
};

/* A laptop's firmware can take milliseconds to answer, so call this every few seconds at most. */
enum power power_read(const char *root);
