/* A job on the caller's own descriptors. The hooks are where the CLI adds a terminal and signals. */
#pragma once

#include "client/client.h"

#include <poll.h>

#define FOREGROUND_SOURCES 2

struct foreground;

/* Each is optional. */
struct foreground_hooks {
    /* The job is stored, and is waiting or has a notice. For Exec there is no `job`. */
    void (*on_accepted)(struct foreground *run, const json_t *job);
    /* Its turn has come. May replace the descriptors; returns 1 if the first is a new terminal for
     * the job. */
    int (*on_starting)(struct foreground *run, int stdio[3], struct allot_error *err);
    /* Its start was undone, and it waits again. */
    void (*on_withdrawn)(struct foreground *run);
    void (*on_suspended)(struct foreground *run);
    /* Stands in for poll(2), so that more can be waited on. It may return early. */
    void (*poll)(struct foreground *run, struct pollfd sources[FOREGROUND_SOURCES], int timeout_msec);
    /* It runs, as the leader of this process group. */
    void (*on_started)(struct foreground *run, pid_t pid);
};

struct foreground {
    struct allot_client *client;
    struct foreground_hooks hooks;
    json_t *extras; /* merged into the call's parameters, or NULL */

    json_t *call;
    int lifeline_fd;
    int far_end_fd; /* kept, to be passed again to a daemon that has restarted */
    bool has_started;
    uint64_t broken_at_usec; /* 0 while connected */
    uint64_t wait_deadline_usec;
    json_t *last_reply;
};

/* Set only `client`, `hooks` and `extras` first. */
int foreground_run(struct foreground *run, const struct allot_request *request, struct allot_job **ret_job,
                   struct allot_error *err);
/* Runs the request's command inside a running job. The daemon is needed only to begin. The result tells how
 * the command ended, and not the job. */
int foreground_exec(struct foreground *run, uint64_t id, const struct allot_request *request,
                    struct allot_job **ret_job, struct allot_error *err);
void foreground_signal(const struct foreground *run, int number);
