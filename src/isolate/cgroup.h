/* Operations on one cgroup v2 directory, for the daemon and the shim alike. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>
#include <sys/types.h>

/* Polls with POLLPRI when the cgroup empties. Returns the descriptor or a negative errno. */
int cgroup_open_events(int cgroup_fd);
/* Reading also clears the poll. A cgroup that has been removed is empty. */
bool cgroup_is_populated(int events_fd);

/* Blocks until it is empty, or the time is up. Returns whether it is empty. */
bool cgroup_await_empty(int cgroup_fd, uint64_t patience_usec);

/* Appends pid_t values, with those of the cgroups below it. Works on v1 too. */
int cgroup_list_processes(int cgroup_fd, struct buffer *pids);
/* Only KILL reaches the cgroups below it. Returns before the processes are gone. */
void cgroup_signal(int cgroup_fd, int number);
void cgroup_signal_below(int cgroup_fd, int number);

/* Removes the cgroup and all below it. -EBUSY while any has a process; one that is not there counts as
 * removed. */
int cgroup_remove(int parent_fd, const char *name);
/* Likewise, but the cgroup itself stays. */
int cgroup_remove_below(int cgroup_fd);

/* Like fork, with the child in the cgroup from its first instruction if the kernel allows. `ret_inside` says
 * whether it did. For single-threaded callers only: glibc's fork handlers are skipped. */
pid_t cgroup_fork(int cgroup_fd, bool *ret_inside);
