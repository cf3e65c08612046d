#include "common/vfio.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "common/sysfs.h"

/* Functions may share a group. */
static void add_once(struct report *report, const char *path, const char *folder, const char *name)
{
    struct allot_node node = {path};

    VECTOR_FOREACH(const struct allot_node, known, &report->nodes)
        if (strcmp(known->path, path) == 0)
            return;
    if (sysfs_node(&node, "%s/%s", folder, name))
        report_node(report, node);
}

static void add_function(struct report *report, const struct roots *roots, const char *function)
{
    auto_free char *driver = sysfs_link_name("%s/driver", function);
    auto_free char *group = sysfs_link_name("%s/iommu_group", function);
    if (!driver || !group || strcmp(driver, "vfio-pci") != 0)
        return;
    add_once(report, report_text(report, "%s/vfio/%s", roots->dev, group),
             report_text(report, "%s/class/vfio", roots->sys), group);

    /* Since Linux 6.6 a function can have a node of its own too. */
    auto_buffer struct buffer names = {0};
    sysfs_list(&names, "vfio+([0-9])", "%s/vfio-dev", function);
    STRINGS_FOREACH(name, &names)
        add_once(report, report_text(report, "%s/vfio/devices/%s", roots->dev, name),
                 report_text(report, "%s/vfio-dev", function), name);
}

void report_vfio_nodes(struct report *report, const struct roots *roots, const char *function_path)
{
    /* The first function stands for the card, so that a port on another one does not claim them as well. */
    const char *address = basename(function_path), *dot = strrchr(address, '.');
    auto_free char *parent = sysfs_link_name("%s/physfn", function_path);
    if (!dot || strcmp(dot, ".0") != 0 || parent)
        return;

    auto_buffer struct buffer siblings = {0};
    auto_free char *pattern = must_format("%.*s.[0-7]", (int)(dot - address), address);
    sysfs_list(&siblings, pattern, "%s/..", function_path);
    STRINGS_FOREACH(sibling, &siblings) {
        const char *path = report_text(report, "%s/../%s", function_path, sibling);
        auto_buffer struct buffer virtual = {0};

        add_function(report, roots, path);
        sysfs_list(&virtual, "virtfn+([0-9])", "%s", path);
        STRINGS_FOREACH(name, &virtual)
            add_function(report, roots, report_text(report, "%s/%s", path, name));
    }
}
