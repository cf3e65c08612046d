/* Turns a child of the shim into the job. */
#pragma once

#include "protocol/shim.h"

#include <sys/types.h>

#define FAILURE_SIZE sizeof((struct shim_report){0}.failure)

#define OOM_SCORE_PATH "/proc/self/oom_score_adj"

/* What a launch needs to know of the shim that makes it. */
struct launch_host {
    int daemon_fd; /* -1 while no daemon is connected */
    int oom_score_adjustment;
    char *failure; /* FAILURE_SIZE bytes shared with the child, where it says why it could not run the command
                    */
};

struct launch {
    const struct launch_host *host;
    uint64_t part_sizes[LAUNCH_PARTS];
    int fds[SHIM_FDS];
    bool is_rerun;
    int stdio[3];  /* the client's, or -1 for a job in the background */
    bool terminal; /* the first of them is a new terminal for the job to control */
    bool has_console;
};

/* Returns the child's pid, which is also its process group, or a negative errno. The child gets ready, and
 * runs nothing of the job's until its binding is written to the gate. If the gate is closed instead, it
 * exits. A job with a console also gives the socket on which that takes clients. */
pid_t launch_start(const struct launch *launch, int *ret_gate_fd, int *ret_console_fd);
