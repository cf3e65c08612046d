#include "xrt/cards.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "common/bitstream.h"
#include "common/report.h"
#include "common/sysfs.h"
#include "xrt/xclbin.h"

#include <fnmatch.h>

/* The mailbox to the management function, and the flash memory that holds the shell, are the admin's. */
#define ADMIN_NODE "xfpga!@(mailbox|flash).*"

void cards_list_majors(const struct roots *roots, struct buffer *majors)
{
    /* Most of these have nodes only while an xclbin with debug logic is loaded. */
    static const char *const drivers[] = {
        "xclmgmt",      "accel_deadlock",  "accel_mon",       "aximm_mon",  "axistream_mon", "lapc",  "spc",
        "trace_funnel", "trace_fifo_full", "trace_fifo_lite", "trace_s2mm", "xvc.m",         "xvc.u",
    };
    /* The rest have names that other drivers might use too, or the same name for both functions. */
    static const char *const classes[] = {"xrt_mgmt", "xrt_user"};

    for (size_t i = 0; i < ELEMENTS(drivers); i++)
        majors_add(majors, sysfs_major(roots->proc, drivers[i]));
    for (size_t i = 0; i < ELEMENTS(classes); i++) {
        auto_buffer struct buffer names = {0};
        struct allot_node node;

        sysfs_list(&names, "*", "%s/class/%s", roots->sys, classes[i]);
        STRINGS_FOREACH(name, &names)
            if (sysfs_node(&node, "%s/class/%s/%s", roots->sys, classes[i], name))
                majors_add(majors, (int)node.major);
    }
}

int card_read_image(const struct roots *roots, const char *address, char *ret_image, struct allot_error *err)
{
    auto_free char *slots = sysfs_text("%s/bus/pci/devices/%s/xclbinuuid", roots->sys, address);
    if (!slots)
        return error_say(err, EIO, "cannot read xclbinuuid of %s", address);

    /* A line is "UUID" or "SLOT UUID". The fabric is slot 0, which comes first. */
    slots[strcspn(slots, "\n")] = '\0';
    const char *space = strchr(slots, ' ');
    if (!*slots || (space && strncmp(slots, "0 ", 2) != 0))
        *ret_image = '\0';
    else if (!uuid_from_text(space ? space + 1 : slots, ret_image))
        return error_say(err, EIO, "xclbinuuid of %s is not a UUID", address);
    return 0;
}

static void add_sub_device_nodes(struct report *report, const struct roots *roots, const char *function)
{
    auto_buffer struct buffer sub_devices = {0};

    sysfs_list(&sub_devices, "*.u.*", "%s", function);
    STRINGS_FOREACH(sub_device, &sub_devices) {
        auto_buffer struct buffer names = {0};

        sysfs_list(&names, "xfpga!*", "%s/%s/xrt_user", function, sub_device);
        STRINGS_FOREACH(name, &names) {
            struct allot_node node = {report_text(report, "%s/xfpga/%s", roots->dev, strchr(name, '!') + 1)};

            if (fnmatch(ADMIN_NODE, name, FNM_EXTMATCH) != 0 &&
                sysfs_node(&node, "%s/%s/xrt_user/%s", function, sub_device, name))
                report_node(report, node);
        }
    }
}

/* Its folder's name ends in a number that changes. A path that does not exist if there is none. */
static const char *sub_device_path(struct report *report, const char *function, const char *kind)
{
    auto_buffer struct buffer names = {0};

    sysfs_list(&names, report_text(report, "%s.*", kind), "%s", function);
    return report_text(report, "%s/%s", function, names.data ?: kind);
}

static void describe_shell(struct report *report, const char *function)
{
    auto_free char *shell = sysfs_text("%s/VBNV", sub_device_path(report, function, "rom"));
    char board[BOARD_SIZE], interface[UUID_TEXT_SIZE];

    board_of_platform(shell ?: "", board);
    report_attribute(report, "model", "%s", shell ?: "");
    report_attribute(report, "board", "%s", board);

    /* A shell of two stages may list both. An xclbin plugs into the later one. */
    auto_free char *interfaces = sysfs_text("%s/interface_uuids", function);
    const char *newline = interfaces ? strrchr(interfaces, '\n') : NULL;
    if (uuid_from_text(newline ? newline + 1 : interfaces, interface))
        report_attribute(report, "interface", "%s", interface);
}

/* None of these is a failure, since each ends by itself with a reset. */
static void check_health(struct report *report, const char *function)
{
    uint64_t flag;

    if (sysfs_number(&flag, "%s/dev_offline", function) && flag)
        report_fault(report, "its driver has taken it offline, as for a reset");
    if (sysfs_number(&flag, "%s/device_bad_state", function) && flag)
        report_fault(report, "a kernel has hung on it, and it needs `xrt-smi reset`");
    if (!sysfs_number(&flag, "%s/ready", function) || !flag)
        report_fault(report, "its driver says that it is not ready");
}

static void add_readings(struct report *report, const char *function)
{
    const char *controller = sub_device_path(report, function, "xmc");
    uint64_t value;

    /* A sensor that is absent reads as 0. */
    if (sysfs_number(&value, "%s/xmc_fpga_temp", controller) && value)
        report_reading(report, "temperature", (double)value);
    if (sysfs_number(&value, "%s/xmc_power", controller) && value)
        report_reading(report, "power", (double)value / 1e6);
}

static void report_card(const struct roots *roots, const char *address, struct allot_device_sink *sink)
{
    auto_report struct report report = {0};
    const char *function = report_text(&report, "%s/bus/pci/devices/%s", roots->sys, address);

    report.device.id = report_text(&report, CARD_ID_PREFIX "%s", address);
    report.device.sysfs_path = function;
    report_attribute(&report, "vendor", "xilinx");
    report_attribute(&report, "pci", "%s", address);
    describe_shell(&report, function);
    check_health(&report, function);
    report_gpu_nodes(&report, function, roots->dev);
    add_sub_device_nodes(&report, roots, function);

    /* The sensors are asked through the mailbox, which a sick card leaves unanswered for a long time. */
    if (!report.device.fault) {
        char image[UUID_TEXT_SIZE];
        struct allot_error ignored;

        add_readings(&report, function);
        if (card_read_image(roots, address, image, &ignored) == 0)
            report_attribute(&report, "image", "%s", image);
    }
    report_send(&report, sink);
}

int cards_report(const struct roots *roots, struct allot_device_sink *sink, struct allot_error *err)
{
    auto_buffer struct buffer addresses = {0};

    sysfs_list(&addresses, SYSFS_PCI_ADDRESS, "%s/bus/pci/drivers/" USER_DRIVER, roots->sys);
    STRINGS_FOREACH(address, &addresses)
        report_card(roots, address, sink);
    return addresses.size ? 0 : error_say(err, ENODEV, "no card is bound to the " USER_DRIVER " driver");
}
