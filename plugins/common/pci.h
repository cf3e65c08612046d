/* What sysfs says of a PCI function, whoever made it. `path` is the function's folder. */
#pragma once

#include "common/report.h"

/* Appends, as strings and in order of address, the folders of the functions whose driver matches a pattern
 * such as "@(i915|xe)". */
void pci_list_bound(struct buffer *paths, const char *sys_root, const char *drivers);

/* The product's name from a file in the format of pci.ids (NULL: the system's), or else its numbers, as in
 * "8086:56a0". The caller frees it. */
char *pci_model(const char *path, const char *database);

/* Reading a sensor would wake such a device, and keep it from ever sleeping for long. */
bool pci_is_asleep(const char *path);

/* Adds "temperature" and "power" from hwmon, unless the device is asleep. */
void pci_report_sensors(struct report *report, const char *path);
