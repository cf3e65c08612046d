/*
 * One instance's cgroups: a directory with a child for each job. Jobs are tracked and filtered on cgroup v2.
 * On a hybrid host, memory and CPU limits come from directories of the same names in the v1 hierarchies.
 */
#pragma once

#include "isolate/filter.h"

#include <stdint.h>
#include <sys/types.h>

enum hierarchy {
    HIERARCHY_UNIFIED,
    HIERARCHY_MEMORY,
    HIERARCHY_CPU,
    HIERARCHIES
};

struct tree {
    char *paths[HIERARCHIES]; /* NULL where there is no such v1 hierarchy */
    int fds[HIERARCHIES];     /* -1 until opened */
    bool limits[HIERARCHIES]; /* whether memory and CPU can be limited, by either version */
    struct filter_cache filters;
};

#define TREE_INIT {.fds = {-1, -1, -1}}

/* Under systemd, the child that holds the shims and the process that keeps the scope alive. */
#define TREE_HELPERS "helpers"

/* Sets the paths to `name` beneath the cgroups that a process is in. Creates nothing. */
int tree_locate(struct tree *tree, pid_t pid, const char *name, struct allot_error *err);
/* Creates what is missing and proves that a filter can be attached. A `keeper` is first moved among the
 * helpers, because a cgroup with processes of its own cannot hand controllers down. */
int tree_open(struct tree *tree, pid_t keeper, struct allot_error *err);
void tree_close(struct tree *tree);

/* Whether any job's cgroup has a process. Needs only the paths, as does the next. */
bool tree_has_running_jobs(const struct tree *tree);
/* Kills whatever is left in it, waits a few seconds for that, and removes it. */
int tree_destroy(const struct tree *tree, struct allot_error *err);

/* Appends the uint64_t ids of the jobs that have a cgroup. */
void tree_list_jobs(const struct tree *tree, struct buffer *ids);
