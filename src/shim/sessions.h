/*
 * The commands that `allot exec` runs in a job. Each has a witness, forked from the job's shim, that is to it
 * what the shim is to a foreground job, and a cgroup below the job's. A witness lives from before its command
 * can be born until the last of its processes is gone, and the job is not over while the shim has a child.
 */
#pragma once

#include "protocol/shim.h"

#include <sys/types.h>

#define SESSIONS_MAX 64

struct watch;

/* Zeroed: none. */
struct sessions {
    size_t count;
    pid_t witnesses[SESSIONS_MAX];
    uint32_t serials[SESSIONS_MAX]; /* which name their cgroups */
    uint32_t last_serial;
};

/* Whatever comes of it is told over the lifeline in `fds`, which stay the caller's to close. */
void sessions_start(struct watch *job, const struct shim_order *order, int fds[SHIM_FDS]);
/* Has each witness send TERM or KILL to its processes, and start none. */
void sessions_end(const struct watch *job, int number);
/* For any child of the shim that has ended. */
void sessions_note_exit(struct watch *job, pid_t pid);
