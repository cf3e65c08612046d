/* The cards of NEC's ve_drv driver, as its class in sysfs and udev's links describe them. */
#include "nec.h"

#include "base/cleanup.h"
#include "common/sysfs.h"

#include <inttypes.h>

#define SLOT_PREFIX "veslot"
#define CARD_ONLINE 1
#define SYSTEM_ONLINE 0

long nec_slot_of(const struct nec *nec, const char *node_path)
{
    auto_buffer struct buffer links = {0};

    sysfs_list(&links, SLOT_PREFIX "+([0-9])", "%s", nec->roots.dev);
    STRINGS_FOREACH(link, &links) {
        auto_free char *target = sysfs_link_name("%s/%s", nec->roots.dev, link);

        if (strcmp(link, basename(node_path)) == 0 || (target && strcmp(target, basename(node_path)) == 0))
            return strtol(link + strlen(SLOT_PREFIX), NULL, 10);
    }
    return -1;
}

void nec_identify(const struct nec *nec, struct report *report, const char *address, long slot)
{
    report_attribute(report, "vendor", "nec");
    if (slot >= 0) {
        report->device.name = report_text(report, SLOT_PREFIX "%ld", slot);
        report_attribute(report, "slot", "%ld", slot);
    }
    report->device.id = address ? report_text(report, "ve-%s", address) : report->device.name;
    if (address) {
        report->device.sysfs_path = report_text(report, "%s/bus/pci/devices/%s", nec->roots.sys, address);
        report_attribute(report, "pci", "%s", address);
    }
}

static void check_state(struct report *report, const char *folder)
{
    static const char *const card_states[] = {"uninitialized", "online", "offline", "under maintenance",
                                              "unavailable"};
    static const char *const system_states[] = {"online", "offline", "initializing", "terminating"};
    uint64_t state;

    if (sysfs_number(&state, "%s/ve_state", folder) && state != CARD_ONLINE)
        report_fault(report, "the card is %s",
                     state < ELEMENTS(card_states) ? card_states[state] : "in an unknown state");
    else if (!sysfs_number(&state, "%s/os_state", folder))
        report_fault(report, "cannot read %s/os_state", folder);
    else if (state != SYSTEM_ONLINE)
        report_fault(report, "its VEOS is %s",
                     state < ELEMENTS(system_states) ? system_states[state] : "in an unknown state");
}

static void report_card(const struct nec *nec, const char *name, struct allot_device_sink *sink)
{
    auto_report struct report report = {0};
    const char *folder = report_text(&report, "%s/class/ve/%s", nec->roots.sys, name);
    auto_free char *address = sysfs_link_name("%s/device", folder);
    if (!address)
        return;

    const char *node_path = report_text(&report, "%s/%s", nec->roots.dev, name);
    long slot = nec_slot_of(nec, node_path);
    nec_identify(nec, &report, address, slot);
    report_class_node(&report, node_path, folder);
    check_state(&report, folder);
    if (slot < 0)
        report_fault(&report, "no link %s/" SLOT_PREFIX "N leads to %s; are NEC's udev rules installed?",
                     nec->roots.dev, name);

    auto_free char *architecture = sysfs_text("%s/ve_arch_class", folder);
    auto_free char *serial = sysfs_text("%s/serial", folder);
    uint64_t gib;
    report_attribute(&report, "model", "%s", architecture ?: "");
    report_attribute(&report, "serial", "%s", serial ?: "");
    if (sysfs_number(&gib, "%s/memory_size", folder) && gib > 0)
        report_attribute(&report, "memory", "%" PRIu64, gib << 10);
    report_send(&report, sink);
}

int nec_discover_sysfs(const struct nec *nec, struct allot_device_sink *sink, struct allot_error *err)
{
    auto_buffer struct buffer names = {0};

    sysfs_list(&names, "ve+([0-9])", "%s/class/ve", nec->roots.sys);
    STRINGS_FOREACH(name, &names)
        report_card(nec, name, sink);
    return names.size > 0 ? 0 : nec->host->fail(err, ENODEV, "no Vector Engine has the ve_drv driver");
}
