#include "daemon/numa.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "daemon/jobs.h"
#include "isolate/job_cgroup.h"

#include <hwloc.h>

#define auto_bitmap __attribute__((cleanup(free_bitmap)))

struct numa_node {
    unsigned id;
    hwloc_bitmap_t cpus; /* that the daemon may use; never empty */
    uint64_t memory_mib;
};

static void free_bitmap(hwloc_bitmap_t *bitmap)
{
    hwloc_bitmap_free(*bitmap);
}

static void add_node(struct daemon *daemon, hwloc_obj_t object, hwloc_const_bitmap_t usable)
{
    struct numa_node node = {object->os_index, must(hwloc_bitmap_alloc()),
                             object->attr->numanode.local_memory >> 20};

    hwloc_bitmap_and(node.cpus, object->cpuset, usable);
    if (hwloc_bitmap_iszero(node.cpus))
        hwloc_bitmap_free(node.cpus);
    else
        buffer_append(&daemon->numa_nodes, &node, sizeof node);
}

void numa_load(struct daemon *daemon)
{
    auto_bitmap hwloc_bitmap_t usable = must(hwloc_bitmap_alloc_full());
    hwloc_topology_t topology;

    /* Its plugins would load vendors' libraries into the daemon. */
    bool had_path = getenv("HWLOC_PLUGINS_PATH") != NULL;
    setenv("HWLOC_PLUGINS_PATH", "", false);
    int r = hwloc_topology_init(&topology);
    if (!had_path)
        unsetenv("HWLOC_PLUGINS_PATH");
    if (r < 0)
        return;

    /* Sysfs tells all that is needed, and this component would move us to every CPU in turn. */
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    if (hwloc_topology_load(topology) == 0) {
        hwloc_get_cpubind(topology, usable, HWLOC_CPUBIND_THREAD);
        for (hwloc_obj_t node = NULL;
             (node = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, node));)
            add_node(daemon, node, usable);
    }
    hwloc_topology_destroy(topology);
}

void numa_done(struct daemon *daemon)
{
    VECTOR_FOREACH(struct numa_node, node, &daemon->numa_nodes)
        hwloc_bitmap_free(node->cpus);
    buffer_clear(&daemon->numa_nodes);
}

json_t *numa_view_nodes(const struct daemon *daemon)
{
    json_t *nodes = json_array();

    VECTOR_FOREACH(const struct numa_node, node, &daemon->numa_nodes) {
        auto_free char *cpus = NULL;

        hwloc_bitmap_list_asprintf(&cpus, node->cpus);
        json_array_append_new(nodes, json_pack("{s:i, s:s, s:I}", "id", node->id, "cpus", cpus, "memory",
                                               (json_int_t)node->memory_mib));
    }
    return nodes;
}

/* Adds the ids of the nodes that it is near, and returns whether there are any. */
static bool add_nodes_near(const struct daemon *daemon, const struct device *device, hwloc_bitmap_t ids)
{
    const char *numa = device_attribute(device, "numa"), *list = numa ?: device_attribute(device, "cpus");
    auto_bitmap hwloc_bitmap_t near = must(hwloc_bitmap_alloc());
    bool any = false;

    if (!list || hwloc_bitmap_list_sscanf(near, list) < 0)
        return false;
    VECTOR_FOREACH(const struct numa_node, node, &daemon->numa_nodes)
        if (numa ? hwloc_bitmap_isset(near, node->id) : hwloc_bitmap_intersects(near, node->cpus)) {
            hwloc_bitmap_set(ids, node->id);
            any = true;
        }
    return any;
}

int numa_node_of(const struct daemon *daemon, const struct device *device)
{
    auto_bitmap hwloc_bitmap_t ids = must(hwloc_bitmap_alloc());

    add_nodes_near(daemon, device, ids);
    return hwloc_bitmap_weight(ids) == 1 ? hwloc_bitmap_first(ids) : -1;
}

/* What the holders of the devices near these nodes have asked for, be they bound or not. */
static struct job_limits load_on(const struct daemon *daemon, hwloc_const_bitmap_t ids)
{
    auto_buffer struct buffer counted = {0};
    struct job_limits load = {0};

    MACHINE_FOREACH_DEVICE(device, &daemon->machine) {
        auto_bitmap hwloc_bitmap_t near = device->holder ? must(hwloc_bitmap_alloc()) : NULL;
        if (!near || !add_nodes_near(daemon, device, near) || !hwloc_bitmap_intersects(near, ids))
            continue;

        VECTOR_FOREACH(const struct holding, holding, &device->holdings) {
            const struct request *request = &jobs_find(daemon, holding->job_id)->job.request;
            bool is_new = true;

            VECTOR_FOREACH(const uint64_t, id, &counted)
                is_new &= *id != holding->job_id;
            buffer_append(&counted, &holding->job_id, sizeof holding->job_id);
            load.vcores += is_new ? request_amount(request, VCORES_INDEX) : 0;
            load.memory_mib += is_new ? request_amount(request, MEMORY_INDEX) : 0;
        }
    }
    return load;
}

struct shim_binding numa_binding(const struct daemon *daemon, const struct job *job)
{
    struct shim_binding binding = {0};
    if (daemon->numa_nodes.size <= sizeof(struct numa_node) || job->devices.size == 0)
        return binding;

    auto_bitmap hwloc_bitmap_t ids = must(hwloc_bitmap_alloc()), cpus = must(hwloc_bitmap_alloc());
    uint64_t memory_mib = 0;
    STRINGS_FOREACH(id, &job->devices)
        if (!add_nodes_near(daemon, machine_device(&daemon->machine, id), ids))
            return binding;
    VECTOR_FOREACH(const struct numa_node, node, &daemon->numa_nodes)
        if (hwloc_bitmap_isset(ids, node->id)) {
            hwloc_bitmap_or(cpus, cpus, node->cpus);
            memory_mib += node->memory_mib;
        }

    struct job_limits load = load_on(daemon, ids);
    if (load.vcores > (uint64_t)hwloc_bitmap_weight(cpus) || load.memory_mib > memory_mib ||
        hwloc_bitmap_last(cpus) >= CPU_SETSIZE)
        return binding;

    for (int cpu = -1; (cpu = hwloc_bitmap_next(cpus, cpu)) >= 0;)
        CPU_SET(cpu, &binding.cpus);
    /* With several, each page goes by default to the node of the CPU that first touches it. */
    if (hwloc_bitmap_weight(ids) == 1 && hwloc_bitmap_first(ids) < 64)
        binding.preferred_nodes = UINT64_C(1) << hwloc_bitmap_first(ids);
    return binding;
}
