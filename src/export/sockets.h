/* The cores near a device, as Slurm wants them: one whole socket's, by hwloc's logical numbers. */
#pragma once

#include "base/units.h"

#include <hwloc.h>

#define auto_sockets __attribute__((cleanup(sockets_free)))

/* NULL if the machine's layout cannot be read. */
hwloc_topology_t sockets_load(void);
void sockets_free(hwloc_topology_t *topology);

/* Takes a device's attributes, either of which may be empty. Gives "20-39", or nothing if it is near no one
 * socket. */
struct short_text sockets_cores_near(hwloc_topology_t topology, const char *numa, const char *cpus);
