/* Whatever is in Linux's accel class, such as an NPU or a Gaudi card, known by the device that it hangs from.
 */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "common/pci.h"
#include "common/settings.h"
#include "common/sysfs.h"

#define ACCEL_MAJOR 261
#define ACCEL_NODE "accel+([0-9])"

struct accel {
    const struct allot_host *host;
    struct roots roots;
    char *pci_ids;
};

static void accel_close(void *state)
{
    struct accel *accel = state;

    roots_done(&accel->roots);
    free(accel->pci_ids);
    free(accel);
}

static int accel_open(const struct allot_host *host, struct allot_registry *registry, void **ret_state,
                      struct allot_error *err)
{
    struct accel *accel = must_calloc(1, sizeof *accel);
    const char *resource = NULL;

    accel->host = host;
    int r = roots_read(host, &accel->roots, err);
    if (r == 0)
        r = setting_path(host, "pci-ids", NULL, &accel->pci_ids, err);
    if (r == 0)
        r = setting_text(host, "resource", "accel", &resource, err);
    if (r < 0) {
        accel_close(accel);
        return r;
    }

    /* The major is reserved for the class, but listed only once the kernel's DRM module is loaded. */
    int major = sysfs_major(accel->roots.proc, "accel");
    registry->set_resource(registry, resource);
    registry->guard(registry, 'c', major < 0 ? ACCEL_MAJOR : (uint32_t)major, 0, SYSFS_LAST_MINOR);
    *ret_state = accel;
    return 0;
}

static const char *vendor_of(const char *parent, const char *driver)
{
    static const struct {
        uint64_t number;
        const char *name;
    } vendors[] = {{0x1022, "amd"}, {0x17cb, "qualcomm"}, {0x1da3, "habana"}, {0x8086, "intel"}};
    uint64_t number = 0;

    sysfs_number(&number, "%s/vendor", parent);
    for (size_t i = 0; i < ELEMENTS(vendors); i++)
        if (vendors[i].number == number)
            return vendors[i].name;
    return driver ?: "unknown";
}

static void report_accelerator(const struct accel *accel, const char *parent, const char *first_name,
                               struct allot_device_sink *sink)
{
    auto_report struct report report = {.device.name = first_name};
    auto_free char *driver = sysfs_link_name("%s/driver", parent);
    auto_free char *bus = sysfs_link_name("%s/subsystem", parent);
    auto_free char *model = pci_model(parent, accel->pci_ids);
    auto_buffer struct buffer names = {0};

    report.device.id = report_text(&report, "accel-%s", basename(parent));
    if (bus && strcmp(bus, "pci") == 0)
        report.device.sysfs_path = parent;
    report_attribute(&report, "vendor", "%s", vendor_of(parent, driver));
    report_attribute(&report, "model", "%s", model);
    report_attribute(&report, "driver", "%s", driver ?: "");
    pci_report_sensors(&report, parent);

    sysfs_list(&names, ACCEL_NODE, "%s/accel", parent);
    STRINGS_FOREACH(name, &names)
        report_class_node(&report, report_text(&report, "%s/accel/%s", accel->roots.dev, name),
                          report_text(&report, "%s/accel/%s", parent, name));
    if (names.size > 0)
        report_send(&report, sink);
}

static int accel_discover(void *state, struct allot_device_sink *sink, struct allot_error *err)
{
    const struct accel *accel = state;
    auto_buffer struct buffer names = {0}, parents = {0};

    sysfs_list(&names, ACCEL_NODE, "%s/class/accel", accel->roots.sys);
    STRINGS_FOREACH(name, &names) {
        auto_free char *parent = sysfs_resolve("%s/class/accel/%s/device", accel->roots.sys, name);

        if (parent && !strings_contain(&parents, parent)) {
            strings_add(&parents, parent);
            report_accelerator(accel, parent, name, sink);
        }
    }
    return parents.size > 0 ? 0 : accel->host->fail(err, ENODEV, "the accel class has no device");
}

const struct allot_plugin allot_plugin = {
    .abi = ALLOT_PLUGIN_ABI,
    .size = sizeof allot_plugin,
    .name = "accel",
    .options = (const char *const[]){"resource", "pci-ids", ROOT_SETTINGS, NULL},
    .open = accel_open,
    .discover = accel_discover,
    .close = accel_close,
};
