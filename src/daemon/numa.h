/* The machine's NUMA nodes, and the CPUs and memory that a job gets from those of its devices. */
#pragma once

#include "daemon/daemon.h"
#include "protocol/json.h"
#include "protocol/shim.h"

/* Reads them, once. If they cannot be read, no job is bound. */
void numa_load(struct daemon *daemon);
void numa_done(struct daemon *daemon);

json_t *numa_view_nodes(const struct daemon *daemon);
/* The node that it is nearest to, or -1. */
int numa_node_of(const struct daemon *daemon, const struct device *device);

/* Zeroed if the job is to run anywhere. */
struct shim_binding numa_binding(const struct daemon *daemon, const struct job *job);
