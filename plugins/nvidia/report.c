#include "report.h"

#include "drm.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define MAX_NODES (1 + DRM_MAX_NODES)
#define MAX_ATTRIBUTES 5
#define BYTES_PER_MIB (1024 * 1024)

/* A device, with room for what it points to. */
struct report {
    struct allot_device device;
    struct allot_node nodes[MAX_NODES];
    char paths[MAX_NODES][PATH_MAX];
    struct allot_attribute attributes[MAX_ATTRIBUTES];
    char numbers[MAX_ATTRIBUTES][24];
    char fault[GPU_FAULT_SIZE];
};

static void add_text(struct report *report, const char *name, const char *value)
{
    if (value[0])
        report->attributes[report->device.n_attributes++] = (struct allot_attribute){name, value};
}

static void add_number(struct report *report, const char *name, unsigned long long value)
{
    char *text = report->numbers[report->device.n_attributes];

    snprintf(text, sizeof report->numbers[0], "%llu", value);
    add_text(report, name, text);
}

static void add_attributes(struct report *report, const struct gpu_facts *facts, unsigned index)
{
    add_text(report, "model", facts->model);
    if (facts->memory_bytes > 0)
        add_number(report, "memory", facts->memory_bytes / BYTES_PER_MIB);
    add_number(report, "index", index);
    if (facts->has_minor)
        add_number(report, "minor", facts->minor);
    add_text(report, "pci", facts->pci_address);
}

/* Numbers are given outright, because NVIDIA's libraries may create a node only on its first use. Returns
 * the place for the node's path. */
static char *add_node(struct report *report, uint32_t major, uint32_t minor)
{
    size_t i = report->device.n_nodes++;

    report->nodes[i] = (struct allot_node){report->paths[i], 'c', major, minor};
    return report->paths[i];
}

static void add_drm_nodes(struct report *report, const char *pci_address, const struct settings *settings)
{
    struct drm_node nodes[DRM_MAX_NODES];

    int count = drm_find_nodes(settings->sys_dir, pci_address, nodes);
    if (count < 0 && !report->device.fault) {
        snprintf(report->fault, sizeof report->fault, "cannot read the DRM nodes of %s in sysfs: %s",
                 pci_address, strerror(-count));
        report->device.fault = report->fault;
    }
    for (int i = 0; i < count; i++)
        snprintf(add_node(report, nodes[i].major, nodes[i].minor), PATH_MAX, "%s/dri/%s", settings->dev_dir,
                 nodes[i].name);
}

void report_gpu(const struct gpu *gpu, unsigned index, const struct settings *settings, bool enforced,
                struct allot_device_sink *sink)
{
    const struct gpu_facts *facts = &gpu->facts;
    char name[16], placeholder_id[32];
    struct report report;

    snprintf(name, sizeof name, "gpu%u", index);
    snprintf(placeholder_id, sizeof placeholder_id, "nvidia-unidentified-%u", index);
    report.device = (struct allot_device){
        .size = sizeof report.device,
        .id = facts->uuid[0] ? facts->uuid : placeholder_id,
        .name = name,
        .fault = gpu->fault[0] ? gpu->fault : NULL,
        .nodes = report.nodes,
        .attributes = report.attributes,
    };
    if (!report.device.fault && !facts->uuid[0])
        report.device.fault = "NVML gives it no UUID and minor number of its own";
    if (!report.device.fault && !facts->has_minor && enforced)
        report.device.fault = "it has no node of its own, so other jobs cannot be kept from it";

    if (facts->has_minor)
        snprintf(add_node(&report, NVIDIA_MAJOR, facts->minor), PATH_MAX, "%s/nvidia%u", settings->dev_dir,
                 facts->minor);
    if (facts->pci_address[0])
        add_drm_nodes(&report, facts->pci_address, settings);
    add_attributes(&report, facts, index);
    sink->add(sink, &report.device);
}
