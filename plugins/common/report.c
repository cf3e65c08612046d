#include "common/report.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "common/sysfs.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void report_done(struct report *report)
{
    VECTOR_FOREACH(char *, text, &report->texts)
        free(*text);
    buffer_clear(&report->texts);
    buffer_clear(&report->nodes);
    buffer_clear(&report->shared_nodes);
    buffer_clear(&report->attributes);
    buffer_clear(&report->readings);
    buffer_clear(&report->processes);
    buffer_clear(&report->users);
    *report = (struct report){0};
}

__attribute__((format(printf, 2, 0))) static const char *keep(struct report *report, const char *format,
                                                              va_list arguments)
{
    char *text;

    text = must(vasprintf(&text, format, arguments) < 0 ? NULL : text);
    buffer_append(&report->texts, &text, sizeof text);
    return text;
}

#define KEEP_FORMATTED(report, format)                                                                       \
    ({                                                                                                       \
        va_list arguments_;                                                                                  \
        va_start(arguments_, format);                                                                        \
        const char *kept_ = keep(report, format, arguments_);                                                \
        va_end(arguments_);                                                                                  \
        kept_;                                                                                               \
    })

const char *report_text(struct report *report, const char *format, ...)
{
    return KEEP_FORMATTED(report, format);
}

void report_fault(struct report *report, const char *format, ...)
{
    if (!report->device.fault)
        report->device.fault = KEEP_FORMATTED(report, format);
}

void report_attribute(struct report *report, const char *name, const char *format, ...)
{
    struct allot_attribute attribute = {report_text(report, "%s", name), KEEP_FORMATTED(report, format)};

    if (attribute.value[0])
        buffer_append(&report->attributes, &attribute, sizeof attribute);
}

void report_reading(struct report *report, const char *name, double value)
{
    buffer_append(&report->readings, &(struct allot_reading){report_text(report, "%s", name), value},
                  sizeof(struct allot_reading));
}

void report_process(struct report *report, uint32_t pid, uint64_t memory_bytes)
{
    buffer_append(&report->processes, &(struct allot_process){pid, memory_bytes},
                  sizeof(struct allot_process));
}

void report_user(struct report *report, uint32_t pid)
{
    buffer_append(&report->users, &pid, sizeof pid);
}

static void add_node(struct report *report, struct buffer *nodes, struct allot_node node)
{
    node.path = report_text(report, "%s", node.path);
    buffer_append(nodes, &node, sizeof node);
}

void report_node(struct report *report, struct allot_node node)
{
    add_node(report, &report->nodes, node);
}

void report_shared_node(struct report *report, struct allot_node node)
{
    add_node(report, &report->shared_nodes, node);
}

size_t report_drm_nodes(struct report *report, const char *sysfs_path, const char *dev_root)
{
    auto_buffer struct buffer names = {0};
    size_t n_render = 0;

    sysfs_list(&names, SYSFS_DRM_NODE, "%s/drm", sysfs_path);
    STRINGS_FOREACH(name, &names) {
        struct allot_node node = {report_text(report, "%s/dri/%s", dev_root, name)};

        if (sysfs_node(&node, "%s/drm/%s", sysfs_path, name)) {
            report_node(report, node);
            n_render += name[0] == 'r';
        } else {
            report_fault(report, "cannot read the DRM node %s/drm/%s", sysfs_path, name);
        }
    }
    return n_render;
}

/* In a container, sysfs also lists the devices that were not passed in. */
static bool require_path(struct report *report, const char *path)
{
    bool exists = access(path, F_OK) == 0;

    if (!exists)
        report_fault(report, "%s: %m", path);
    return exists;
}

bool report_gpu_nodes(struct report *report, const char *sysfs_path, const char *dev_root)
{
    report_drm_nodes(report, sysfs_path, dev_root);
    VECTOR_FOREACH(const struct allot_node, node, &report->nodes)
        if (strncmp(basename(node->path), "render", strlen("render")) == 0)
            return require_path(report, node->path);
    report_fault(report, "it has no render node");
    return false;
}

void report_class_node(struct report *report, const char *path, const char *folder)
{
    struct allot_node node = {path};

    if (sysfs_node(&node, "%s", folder))
        report_node(report, node);
    else
        report_fault(report, "cannot read %s/dev", folder);
    require_path(report, path);
}

#define POINT_AT(device, member, buffer)                                                                     \
    ((device)->member = (const void *)(buffer).data,                                                         \
     (device)->n_##member = (buffer).size / sizeof *(device)->member)

void report_send(struct report *report, struct allot_device_sink *sink)
{
    struct allot_device *device = &report->device;

    device->size = sizeof *device;
    POINT_AT(device, nodes, report->nodes);
    POINT_AT(device, shared_nodes, report->shared_nodes);
    POINT_AT(device, attributes, report->attributes);
    POINT_AT(device, readings, report->readings);
    POINT_AT(device, processes, report->processes);
    POINT_AT(device, users, report->users);
    sink->add(sink, device);
}

void guard_drm_nodes_at(struct allot_registry *registry, const char *sysfs_path)
{
    auto_report struct report found = {0};

    /* A node that cannot be read must not cost the others. Discovery meets it again, and faults its device.
     */
    report_drm_nodes(&found, sysfs_path, "");
    VECTOR_FOREACH(const struct allot_node, node, &found.nodes)
        registry->guard(registry, 'c', node->major, node->minor, node->minor);
}

void guard_drm_nodes(struct allot_registry *registry, const char *sys_root, const char *driver)
{
    auto_buffer struct buffer addresses = {0};

    sysfs_list(&addresses, SYSFS_PCI_ADDRESS, "%s/bus/pci/drivers/%s", sys_root, driver);
    STRINGS_FOREACH(address, &addresses) {
        auto_free char *path = must_format("%s/bus/pci/devices/%s", sys_root, address);

        guard_drm_nodes_at(registry, path);
    }
}
