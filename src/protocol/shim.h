/*
 * What the daemon and a shim say to each other, as fixed-size packets. A shim outlives upgrades, so these
 * layouts only ever gain members at their end; a short packet reads as if the rest were zero. tests/abi holds
 * them to it.
 *
 *   daemon: PREPARE, commit, GO          shim: ENDED          daemon: commit, STORED
 *
 * A shim that loses the daemon before GO starts nothing and says so. One that has no daemon to tell, or loses
 * it before STORED, writes its report to NAME.exit and exits. Until then the next daemon can reach it at
 * NAME.sock.
 */
#pragma once

#include "model/state.h"

#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>

#define SHIM_DAEMON_FD 3
#define SHIM_LISTEN_FD 4
#define SHIM_SOCKET_SUFFIX ".sock"
#define SHIM_RECORD_SUFFIX ".exit"

/* Raised whenever an order or a member is added. A daemon follows shims of its own version and of every
 * earlier one, asking of each only what it knows, and refuses to start under a later one. */
enum shim_protocol {
    SHIM_PROTOCOL_FIRST = 1,
    SHIM_PROTOCOL_SESSIONS = 2, /* EXEC and ATTACH */
    SHIM_PROTOCOL = 2,
};

/* The version is in the shim's name, so it is in the store and holds for a record too. */
#define SHIM_NAME_FORMAT "v%d-%016" PRIx64

static inline unsigned long shim_protocol_of(const char *name)
{
    /* Before names began with a number, they were hex alone, and then hex after an 's'. */
    return name[0] == 'v'   ? strtoul(name + 1, nullptr, 10)
           : name[0] == 's' ? SHIM_PROTOCOL_SESSIONS
                            : SHIM_PROTOCOL_FIRST;
}

enum shim_order_kind {
    SHIM_PREPARE = 1,
    SHIM_GO,
    SHIM_ADOPT, /* watch the cgroup of a running job whose own shim died */
    SHIM_CANCEL,
    SHIM_SET_TIME_LIMIT,
    SHIM_STORED,
    SHIM_EXEC,   /* run a command in the job: as PREPARE, but with no cgroup, and no GO follows */
    SHIM_ATTACH, /* with a lifeline */
};

/* The descriptors that may come with an order, in this order. */
enum shim_fd {
    SHIM_FD_LAUNCH, /* a memfd that holds the launch parts, one after another */
    SHIM_FD_CGROUP,
    SHIM_FD_MEMORY_TASKS, /* on a hybrid host, the files that join the v1 controllers */
    SHIM_FD_CPU_TASKS,
    SHIM_FD_LIFELINE,
    SHIM_FD_LOG,
    SHIM_FDS,
};

/* The environment follows these, to the end of the file. It names the devices, so it is added just
 * before GO. */
enum launch_part {
    LAUNCH_CREDENTIALS,
    LAUNCH_ARGV,
    LAUNCH_DIRECTORY,
    LAUNCH_OUTPUT,
    LAUNCH_PARTS
};

/* Where the job runs. Zeroed: anywhere. */
struct shim_binding {
    cpu_set_t cpus;
    uint64_t preferred_nodes; /* for its memory, a bit for each */
};

struct shim_order {
    uint32_t kind;
    uint32_t fds_present; /* a bit for each enum shim_fd */
    uint64_t job_id;
    uint64_t time_limit_usec;
    uint64_t elapsed_usec; /* ADOPT */
    uint64_t grace_usec;   /* CANCEL, and SET_TIME_LIMIT */
    uint64_t part_sizes[LAUNCH_PARTS];
    uint64_t is_rerun;           /* PREPARE: the output file is added to, not emptied */
    struct shim_binding binding; /* GO */
    uint64_t has_console;        /* PREPARE: it runs in the background on a terminal of its own */
};

enum shim_ending {
    ENDING_NOT_STARTED = 1,
    ENDING_BY_ITSELF,
    ENDING_CANCELLED,
    ENDING_CLIENT_GONE,
    ENDING_TIME_LIMIT,
    ENDING_UNKNOWN,
};

struct shim_report {
    uint64_t job_id;
    uint64_t ended_usec;
    uint32_t ending;
    int32_t exit_code; /* or 128 plus the signal */
    uint32_t signal;
    uint32_t reusable; /* the shim can take another job */
    char failure[256]; /* why the command could not be run */
};

static inline enum allot_state shim_report_state(const struct shim_report *report)
{
    switch (report->ending) {
    case ENDING_BY_ITSELF:
        return report->exit_code == 0 ? ALLOT_DONE : ALLOT_FAILED;
    case ENDING_CANCELLED:
    case ENDING_CLIENT_GONE:
        return ALLOT_CANCELLED;
    case ENDING_TIME_LIMIT:
        return ALLOT_TIMEOUT;
    default:
        return ALLOT_LOST;
    }
}

/* What `allot run` exits with. A job that was cut short never counts as a success, whatever it returned. */
static inline int shim_report_status(const struct shim_report *report)
{
    switch (shim_report_state(report)) {
    case ALLOT_CANCELLED:
        return report->exit_code ? report->exit_code : 128 + SIGTERM;
    case ALLOT_TIMEOUT:
        return ALLOT_EXIT_TIME_LIMIT;
    case ALLOT_LOST:
        return ALLOT_EXIT_FAILURE;
    default:
        return report->exit_code;
    }
}
