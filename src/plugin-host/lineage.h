/* Who a process is and where it comes from, so that the daemon can tell its own from outsiders. */
#pragma once

#include "protocol/json.h"

/* What marks the processes of one instance of allot, even those that an earlier daemon started. */
struct landmarks {
    const char *state_directory;
    const char *cgroup; /* the last part of the jobs' parent's path; empty if they have no cgroups */
};

/* Gives "pid", "uid", "name" and "line" (itself, then its ancestors); "is_allots"; and where they are known,
 * its "job" or the name of its "shim". NULL for a kernel thread, or a process that has ended. */
json_t *lineage_trace(const struct landmarks *landmarks, uint32_t pid);
