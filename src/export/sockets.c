#include "export/sockets.h"

#include "base/alloc.h"

#include <stdio.h>
#include <stdlib.h>

hwloc_topology_t sockets_load(void)
{
    hwloc_topology_t topology;

    /* Its plugins would load vendors' libraries. */
    setenv("HWLOC_PLUGINS_PATH", "", false);
    if (hwloc_topology_init(&topology) < 0)
        return nullptr;
    /* Slurm numbers the whole machine's cores, whichever of them we may use. */
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    if (hwloc_topology_load(topology) < 0)
        sockets_free(&topology);
    return topology;
}

void sockets_free(hwloc_topology_t *topology)
{
    if (*topology)
        hwloc_topology_destroy(*topology);
    *topology = nullptr;
}

static hwloc_obj_t socket_near(hwloc_topology_t topology, const char *numa, const char *cpus)
{
    hwloc_bitmap_t near = must(hwloc_bitmap_alloc());

    if (hwloc_bitmap_list_sscanf(near, *numa ? numa : cpus) < 0)
        hwloc_bitmap_zero(near);
    if (*numa) {
        hwloc_obj_t node = hwloc_get_numanode_obj_by_os_index(topology, (unsigned)hwloc_bitmap_first(near));

        hwloc_bitmap_zero(near);
        if (node)
            hwloc_bitmap_copy(near, node->cpuset);
    }

    hwloc_obj_t socket =
        hwloc_get_next_obj_covering_cpuset_by_type(topology, near, HWLOC_OBJ_PACKAGE, nullptr);
    if (socket && hwloc_get_next_obj_covering_cpuset_by_type(topology, near, HWLOC_OBJ_PACKAGE, socket))
        socket = nullptr;
    hwloc_bitmap_free(near);
    return socket;
}

struct short_text sockets_cores_near(hwloc_topology_t topology, const char *numa, const char *cpus)
{
    hwloc_obj_t socket = topology ? socket_near(topology, numa, cpus) : nullptr;
    struct short_text range = {};

    /* Slurm may not count a desktop's efficiency cores, and one socket needs no list anyway. */
    if (!socket || (hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PACKAGE) == 1 &&
                    hwloc_cpukinds_get_nr(topology, 0) > 1))
        return range;

    hwloc_obj_t first = hwloc_get_obj_inside_cpuset_by_type(topology, socket->cpuset, HWLOC_OBJ_CORE, 0);
    int count = hwloc_get_nbobjs_inside_cpuset_by_type(topology, socket->cpuset, HWLOC_OBJ_CORE);
    if (first)
        snprintf(range.text, sizeof range.text, "%u-%u", first->logical_index,
                 first->logical_index + (unsigned)count - 1);
    return range;
}
