#include "common/pci.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/trim.h"
#include "common/sysfs.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>

void pci_list_bound(struct buffer *paths, const char *sys_root, const char *drivers)
{
    auto_buffer struct buffer addresses = {0};

    sysfs_list(&addresses, SYSFS_PCI_ADDRESS, "%s/bus/pci/devices", sys_root);
    STRINGS_FOREACH(address, &addresses) {
        auto_free char *path = must_format("%s/bus/pci/devices/%s", sys_root, address);
        auto_free char *driver = sysfs_link_name("%s/driver", path);

        if (driver && fnmatch(drivers, driver, FNM_EXTMATCH) == 0)
            strings_add(paths, path);
    }
}

/* A vendor's line starts with its number, and each of its products follows, after one tab. */
static char *look_up(const char *database, uint64_t vendor, uint64_t device)
{
    FILE *file = fopen(database, "re");
    if (!file)
        return NULL;

    auto_free char *line = NULL;
    char *name = NULL, *rest;
    bool is_vendor = false;
    for (size_t size = 0; !name && getline(&line, &size, file) > 0;)
        if (isxdigit((unsigned char)line[0]))
            is_vendor = strtoul(line, &rest, 16) == vendor && rest == line + 4;
        else if (is_vendor && line[0] == '\t' && strtoul(line, &rest, 16) == device && rest == line + 5)
            name = must(strdup(trim(rest, " \t\r\n")));
    fclose(file);
    return name;
}

char *pci_model(const char *path, const char *database)
{
    uint64_t vendor, device;
    if (!sysfs_number(&vendor, "%s/vendor", path) || !sysfs_number(&device, "%s/device", path))
        return must(strdup(""));

    char *name = look_up(database ?: "/usr/share/hwdata/pci.ids", vendor, device);
    if (!name && !database)
        name = look_up("/usr/share/misc/pci.ids", vendor, device);
    return name ?: must_format("%04" PRIx64 ":%04" PRIx64, vendor, device);
}

bool pci_is_asleep(const char *path)
{
    auto_free char *status = sysfs_text("%s/power/runtime_status", path);

    return status && strcmp(status, "suspended") == 0;
}

void pci_report_sensors(struct report *report, const char *path)
{
    auto_buffer struct buffer monitors = {0};
    uint64_t value;

    sysfs_list(&monitors, "hwmon+([0-9])", "%s/hwmon", path);
    if (monitors.size == 0 || pci_is_asleep(path))
        return;

    /* Chips with no sensor at their edge start with the second, at their hottest spot. */
    const char *folder = report_text(report, "%s/hwmon/%s", path, monitors.data);
    if (sysfs_number(&value, "%s/temp1_input", folder) || sysfs_number(&value, "%s/temp2_input", folder))
        report_reading(report, "temperature", (double)value / 1e3);
    if (sysfs_number(&value, "%s/power1_average", folder) || sysfs_number(&value, "%s/power1_input", folder))
        report_reading(report, "power", (double)value / 1e6);
}
