/* The CPU's temperature. No other sensor is read, since that could wake a disk or a GPU. */
#pragma once

/* That of the hottest package, or -1 if it is unknown. */
int heat_read_cpu_celsius(const char *root);
