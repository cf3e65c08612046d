/* Takes a container out of the cgroups that its engine made, and into its job's. */
#pragma once

#include "isolate/tree.h"

/* `pid` must be the first process of a process namespace, have one thread, be wholly `uid`'s, and be in no
 * other job. It keeps the device filters that it had, but for the login fence. It is safe to repeat. */
int container_move_into_job(const struct tree *tree, uint64_t job_id, uid_t uid, pid_t pid,
                            struct allot_error *err);
