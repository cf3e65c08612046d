#include "dfl/ports.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/trim.h"
#include "common/bitstream.h"
#include "common/sysfs.h"
#include "common/vfio.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <inttypes.h>

#define POWER_STATE_HALTED 6
/* What any register reads as when the card has left the bus. */
#define NO_ANSWER UINT64_MAX

/* The first path that matches below a folder, to free; or NULL. */
static char *find_below(const char *folder, const char *pattern)
{
    auto_buffer struct buffer escaped = {0};
    glob_t found = {0};

    for (const char *letter = folder; *letter; letter++)
        buffer_printf(&escaped, "%s%c", strchr("*?[\\", *letter) ? "\\" : "", *letter);
    buffer_printf(&escaped, "/%s", pattern);

    char *path = glob(escaped.data, 0, NULL, &found) == 0 ? must(strdup(found.gl_pathv[0])) : NULL;
    globfree(&found);
    return path;
}

static void add_ports_of(const char *region, struct buffer *ports)
{
    auto_free char *function = sysfs_resolve("%s/device", region);
    auto_buffer struct buffer names = {0};
    if (!function)
        return;

    sysfs_list(&names, "dfl-port.+([0-9])", "%s", region);
    STRINGS_FOREACH(name, &names) {
        struct port port = {.folder = must_format("%s/%s", region, name),
                            .function = must(strdup(function)),
                            .fme = find_below(region, "dfl-fme.[0-9]*")};
        uint64_t slot = 0;

        /* The number in its name depends on the order of probing, but this one is the hardware's. */
        sysfs_number(&slot, "%s/id", port.folder);
        port.slot = (unsigned)slot;
        port.id = slot ? must_format("dfl-%s-%u", basename(function), port.slot)
                       : must_format("dfl-%s", basename(function));
        buffer_append(ports, &port, sizeof port);
    }
}

static int compare_ids(const void *a, const void *b)
{
    return strcmp(((const struct port *)a)->id, ((const struct port *)b)->id);
}

void ports_find(const struct roots *roots, struct buffer *ports)
{
    auto_buffer struct buffer names = {0};

    sysfs_list(&names, "region+([0-9])", "%s/class/fpga_region", roots->sys);
    STRINGS_FOREACH(name, &names) {
        auto_free char *region = must_format("%s/class/fpga_region/%s", roots->sys, name);

        add_ports_of(region, ports);
    }
    if (ports->data)
        qsort(ports->data, ports->size / sizeof(struct port), sizeof(struct port), compare_ids);
}

void ports_done(struct buffer *ports)
{
    VECTOR_FOREACH(struct port, port, ports) {
        free(port->id);
        free(port->folder);
        free(port->function);
        free(port->fme);
    }
    buffer_clear(ports);
}

const struct port *ports_get(const struct buffer *ports, const char *id)
{
    VECTOR_FOREACH(const struct port, port, ports)
        if (strcmp(port->id, id) == 0)
            return port;
    return NULL;
}

int port_read_image(const struct port *port, char *ret_image, struct allot_error *err)
{
    auto_free char *path = must_format("%s/afu_id", port->folder);
    auto_buffer struct buffer text = {0};

    int r = file_read(AT_FDCWD, path, 4096, &text);
    if (r == -ENOENT && access(port->folder, F_OK) == 0) {
        *ret_image = '\0';
        return 0;
    }
    if (r < 0)
        return error_set(err, r, "cannot read %s", path);
    if (!text.data || !uuid_from_text(trim(text.data, "\n"), ret_image))
        return error_say(err, EIO, "%s is not a UUID", path);
    return 0;
}

void port_clear_errors(const struct port *port)
{
    auto_free char *path = must_format("%s/errors/errors", port->folder);
    uint64_t errors;

    /* The kernel clears them on being told their value. It refuses without root, and while the card is too
     * hot, which the health check reports; neither is a reason to drain the card. */
    if (sysfs_number(&errors, "%s", path) && errors)
        file_printf(AT_FDCWD, path, "%#" PRIx64 "\n", errors);
}

static void add_model(struct report *report, const char *function)
{
    static const struct {
        const char *ids; /* vendor, device, and the subsystem's device */
        const char *name;
    } models[] = {
        {"8086:09c[45]:*", "Intel PAC Arria 10 GX"}, {"8086:0b2[bc]:*", "Intel PAC D5005"},
        {"8086:0b3[01]:*", "Intel PAC N3000"},       {"8086:bcc[ef]:138d", "Intel PAC D5005"},
        {"8086:bcc[ef]:1770", "Intel N6000"},        {"8086:bcc[ef]:1771", "Intel N6001"},
        {"8086:bcc[ef]:17d4", "Intel F2000X-PL"},    {"8086:bcc[ef]:*", "Intel OFS"},
        {"1c2c:100[0-3]:*", "Silicom N5010"},
    };
    uint64_t vendor, device, subsystem = 0;

    if (!sysfs_number(&vendor, "%s/vendor", function) || !sysfs_number(&device, "%s/device", function))
        return;
    sysfs_number(&subsystem, "%s/subsystem_device", function);

    const char *ids =
        report_text(report, "%04" PRIx64 ":%04" PRIx64 ":%04" PRIx64, vendor, device, subsystem);
    size_t i = 0;
    while (i < ELEMENTS(models) && fnmatch(models[i].ids, ids, 0) != 0)
        i++;
    report_attribute(report, "model", "%s", i < ELEMENTS(models) ? models[i].name : ids);
}

static char *read_below(const char *folder, const char *pattern)
{
    auto_free char *path = folder ? find_below(folder, pattern) : NULL;

    return path ? sysfs_text("%s", path) : NULL;
}

/* Empty if it has none. */
static void read_interface(const struct port *port, char ret_interface[UUID_TEXT_SIZE])
{
    auto_free char *compat_id = read_below(port->fme, "dfl-fme-region.*/fpga_region/region*/compat_id");

    if (!uuid_from_text(compat_id, ret_interface))
        *ret_interface = '\0';
}

bool ports_tell_images(const struct buffer *ports, const char *interface)
{
    VECTOR_FOREACH(const struct port, port, ports) {
        auto_free char *afu_id = sysfs_resolve("%s/afu_id", port->folder);
        char its_interface[UUID_TEXT_SIZE];

        read_interface(port, its_interface);
        if (!afu_id && strcmp(its_interface, interface) == 0)
            return false;
    }
    return true;
}

static void add_sensor(struct report *report, const char *fme, const char *pattern, const char *name,
                       double per_unit)
{
    auto_free char *text = read_below(fme, pattern);

    if (text && *text)
        report_reading(report, name, strtod(text, NULL) / per_unit);
}

/* A port's own errors are its workload's doing. As faults, they would let one bad bitstream take out every
 * card in turn. */
static void check_health(struct report *report, const struct port *port)
{
    uint64_t fatal = 0, errors = 0, power_state;

    if (port->fme)
        sysfs_number(&fatal, "%s/errors/catfatal_errors", port->fme);
    sysfs_number(&errors, "%s/errors/errors", port->folder);

    if (fatal == NO_ANSWER || errors == NO_ANSWER)
        report_fault(report, "it does not answer on the bus");
    else if (fatal)
        report->device.failure = report_text(report, "its FME has a fatal error, %#" PRIx64, fatal);
    else if (errors)
        report_attribute(report, "errors", "%#" PRIx64, errors);
    if (sysfs_number(&power_state, "%s/power_state", port->folder) && power_state == POWER_STATE_HALTED)
        report_fault(report, "it has halted itself for heat or power (AP6)");
}

void port_report(const struct port *port, const struct roots *roots, struct allot_device_sink *sink)
{
    auto_report struct report report = {.device.id = port->id};
    bool is_pci = fnmatch(SYSFS_PCI_ADDRESS, basename(port->function), FNM_EXTMATCH) == 0;

    report_class_node(&report, report_text(&report, "%s/%s", roots->dev, basename(port->folder)),
                      port->folder);
    report_attribute(&report, "vendor", "intel");
    add_model(&report, port->function);
    if (is_pci) {
        report.device.sysfs_path = port->function;
        report_attribute(&report, "pci", "%s", basename(port->function));
    }
    if (is_pci && port->slot == 0)
        report_vfio_nodes(&report, roots, port->function);

    char interface[UUID_TEXT_SIZE], image[UUID_TEXT_SIZE];
    read_interface(port, interface);
    report_attribute(&report, "interface", "%s", interface);
    /* fpgaconf names a card by its PCI address, and always loads its first slot. */
    if (!*interface || !is_pci || port->slot > 0)
        report_attribute(&report, "programmable", "no");

    struct allot_error ignored;
    if (port_read_image(port, image, &ignored) == 0)
        report_attribute(&report, "image", "%s", image);

    check_health(&report, port);
    add_sensor(&report, port->fme, "hwmon/hwmon*/temp1_input", "temperature", 1e3);
    add_sensor(&report, port->fme, "hwmon/hwmon*/power1_input", "power", 1e6);
    report_send(&report, sink);
}
