/* One job's cgroups, found by its id. In a tree that is not open, no job has any. */
#pragma once

#include "isolate/tree.h"

#define JOB_CGROUP_PREFIX "job-"

/* 0: no limit. */
struct job_limits {
    uint64_t memory_mib;
    uint64_t vcores;
};

/* Makes the cgroup with its limits, but no filter yet. `ret_fds` gets the v2 directory, and for each v1
 * hierarchy that limits the job its `tasks` file, else -1. On failure, job_cgroup_remove clears up. */
int job_cgroup_create(const struct tree *tree, uint64_t id, struct job_limits limits,
                      int ret_fds[HIERARCHIES], struct allot_error *err);

/* For one more process to join a running job: sets `ret_fds` to the `tasks` file of each v1 hierarchy. */
int job_cgroup_open_tasks(const struct tree *tree, uint64_t id, int ret_fds[HIERARCHIES],
                          struct allot_error *err);

/* The v2 directory, or a negative errno. */
int job_cgroup_open(const struct tree *tree, uint64_t id);
bool job_cgroup_is_populated(const struct tree *tree, uint64_t id);

/* For a running job. A job with no cgroup is left alone. */
int job_cgroup_set_filter(struct tree *tree, uint64_t id, const struct filter_rules *rules,
                          struct allot_error *err);
/* Likewise. -EBUSY if the job already uses more memory than that. */
int job_cgroup_set_limits(const struct tree *tree, uint64_t id, struct job_limits limits,
                          struct allot_error *err);

bool job_cgroup_ran_out_of_memory(const struct tree *tree, uint64_t id);

/* -EBUSY while a process is left. */
int job_cgroup_remove(const struct tree *tree, uint64_t id);
/* For a job whose shim has lost the daemon before GO, so that its process is exiting. Blocks until it has,
 * and returns false if it does not. */
bool job_cgroup_remove_unstarted(const struct tree *tree, uint64_t id);
