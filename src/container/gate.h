/*
 * What passes between allot-container, which is a job's main process, and allot-gate, which is its
 * container's first. The gate connects, and runs nothing until it has been moved into the job's cgroup and
 * sent a gate_start. After that it is sent signal numbers, and answers with the command's wait status, each
 * as an int. It ends the container if the socket closes.
 */
#pragma once

#include <sched.h>
#include <sys/types.h>

/* Inside the container. */
#define GATE_PATH "/.allot-gate"
#define GATE_SOCKET_PATH "/.allot-socket"

/* The job's three standard descriptors come with it, and then a file that has the command's words. */
#define GATE_FDS 4

struct gate_start {
    cpu_set_t cpus;
    mode_t umask;
};
