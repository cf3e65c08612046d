#include "describe.h"

#include "common/report.h"

/* Numbers are given outright, because NVIDIA's libraries may create a node only on its first use. */
static struct allot_node gpu_node(struct report *report, const struct description *description)
{
    unsigned minor = description->gpu->facts.minor;

    return (struct allot_node){report_text(report, "%s/nvidia%u", description->roots->dev, minor), 'c',
                               NVIDIA_MAJOR, minor};
}

static void add_capability(struct report *report, const struct description *description, const char *name,
                           void (*add)(struct report *, struct allot_node))
{
    int minor = capabilities_find(description->capabilities, name);

    if (minor >= 0)
        add(report, (struct allot_node){
                        report_text(report, "%s/nvidia-caps/nvidia-cap%d", description->roots->dev, minor),
                        'c', (uint32_t)description->capabilities->major, (uint32_t)minor});
    else if (description->enforced)
        report_fault(
            report,
            "%s/driver/nvidia-caps/mig-minors has no node for %s, so other jobs cannot be kept from it",
            description->roots->proc, name);
}

/* An incident that names a GPU instance alone concerns all of its compute instances. */
static bool concerns(const struct incident *incident, const struct instance *instance)
{
    return !instance || incident->gpu_instance == ANY_INSTANCE ||
           (incident->gpu_instance == instance->gpu_instance &&
            (incident->compute_instance == ANY_INSTANCE ||
             incident->compute_instance == instance->compute_instance));
}

static void add_health(struct report *report, const struct description *description,
                       const struct instance *instance)
{
    const struct gpu *gpu = description->gpu;

    if (gpu->fault[0] || gpu->facts.impediment)
        report_fault(report, "%s", gpu->fault[0] ? gpu->fault : gpu->facts.impediment);
    if (!gpu->facts.unit.uuid[0])
        report_fault(report, "NVML gives it no UUID and minor number of its own");
    if (!gpu->facts.has_minor && description->enforced)
        report_fault(report, "it has no node of its own, so other jobs cannot be kept from it");

    VECTOR_FOREACH(const struct incident, incident, description->incidents)
        if (!report->device.failure && concerns(incident, instance))
            report->device.failure = incident->text;
    if (!report->device.failure)
        report->device.failure = gpu->facts.failure;
}

static void add_unit(struct report *report, const struct description *description, const struct unit *unit)
{
    const struct gpu_facts *facts = &description->gpu->facts;

    report->device.id =
        unit->uuid[0] ? unit->uuid : report_text(report, "nvidia-unidentified-%u", description->index);
    if (facts->pci_address[0])
        report->device.sysfs_path =
            report_text(report, "%s/bus/pci/devices/%s", description->roots->sys, facts->pci_address);

    report_attribute(report, "vendor", "nvidia");
    report_attribute(report, "model", "%s", facts->model);
    if (unit->memory_bytes > 0)
        report_attribute(report, "memory", "%llu", unit->memory_bytes / BYTES_PER_MIB);
    report_attribute(report, "index", "%u", description->index);
    if (facts->has_minor)
        report_attribute(report, "minor", "%u", facts->minor);
    report_attribute(report, "pci", "%s", facts->pci_address);
    report_attribute(report, "numa", "%s", buffer_text(&facts->numa_node));
    report_attribute(report, "cpus", "%s", buffer_text(&facts->cpus));

    /* A CUDA program opens every GPU that it can see, whichever it uses. */
    report->device.knows_users = true;

    /* What a GPU said before it stopped answering is no longer known. */
    if (description->gpu->fault[0])
        return;
    VECTOR_FOREACH(const struct allot_reading, reading, &unit->readings)
        report_reading(report, reading->name, reading->value);
    VECTOR_FOREACH(const struct allot_process, process, &unit->processes)
        report_process(report, process->pid, process->memory_bytes);
    VECTOR_FOREACH(const uint32_t, pid, &unit->users)
        report_user(report, *pid);
}

static void share_drm_nodes(struct report *report, const char *dev_root)
{
    auto_report struct report parent = {0};

    report_drm_nodes(&parent, report->device.sysfs_path, dev_root);
    VECTOR_FOREACH(const struct allot_node, node, &parent.nodes)
        report_shared_node(report, *node);
}

static void describe_instance(const struct description *description, const struct instance *instance,
                              struct allot_device_sink *sink)
{
    const struct gpu_facts *facts = &description->gpu->facts;
    auto_report struct report report = {0};

    report.device.name = report_text(&report, "gpu%u-mig%u", description->index, instance->index);
    add_health(&report, description, instance);
    add_unit(&report, description, &instance->unit);
    report_attribute(&report, "partition", "%s", instance->profile);
    report_attribute(&report, "parent", "%s", facts->unit.uuid);
    report_attribute(&report, "gpu_instance", "%u", instance->gpu_instance);
    report_attribute(&report, "compute_instance", "%u", instance->compute_instance);

    if (facts->has_minor) {
        const char *folder = report_text(&report, "gpu%u/gi%u", facts->minor, instance->gpu_instance);

        report_shared_node(&report, gpu_node(&report, description));
        add_capability(&report, description, report_text(&report, "%s/access", folder), report_shared_node);
        add_capability(&report, description,
                       report_text(&report, "%s/ci%u/access", folder, instance->compute_instance),
                       report_node);
    }
    /* Other profiles cannot draw. */
    if (report.device.sysfs_path && strstr(instance->profile, "+gfx"))
        share_drm_nodes(&report, description->roots->dev);
    report_send(&report, sink);
}

static void describe_whole(const struct description *description, struct allot_device_sink *sink)
{
    const struct gpu_facts *facts = &description->gpu->facts;
    auto_report struct report report = {0};

    report.device.name = report_text(&report, "gpu%u", description->index);
    add_health(&report, description, NULL);
    add_unit(&report, description, &facts->unit);

    /* With no nodes it is a placeholder, which gives way to its first instance. */
    if (facts->is_in_mig_mode) {
        report_fault(
            &report,
            "it is in MIG mode, and has no instances; `nvidia-smi mig -i %u -cgi PROFILE -C` makes one",
            description->index);
    } else {
        if (facts->has_minor)
            report_node(&report, gpu_node(&report, description));
        if (report.device.sysfs_path)
            report_drm_nodes(&report, report.device.sysfs_path, description->roots->dev);
    }
    report_send(&report, sink);
}

void describe_gpu(const struct description *description, struct allot_device_sink *sink)
{
    const struct buffer *instances = &description->gpu->facts.instances;

    if (instances->size == 0)
        describe_whole(description, sink);
    VECTOR_FOREACH(const struct instance, instance, instances)
        describe_instance(description, instance, sink);
}
