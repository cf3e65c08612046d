/* One job, from the order to prepare it until none of its processes is left. */
#pragma once

#include "protocol/lifeline.h"
#include "shim/launch.h"
#include "shim/sessions.h"

enum watch_phase {
    WATCH_IDLE,
    WATCH_PREPARED, /* it has no process yet */
    WATCH_RUNNING,
    WATCH_ENDED, /* the report is complete */
};

struct watch {
    enum watch_phase phase;
    struct launch launch;
    struct shim_report report;
    bool may_start;
    int gate_fd; /* while the process is held back */
    struct shim_binding binding;
    pid_t pid;       /* the main process, while it lives */
    int events_fd;   /* only for an adopted job, whose processes are not our children */
    int console_fd;  /* takes the lifelines of clients that attach */
    int attached_fd; /* the last of those */
    struct sessions sessions;

    /* On the steady clock; the deadlines are USEC_NEVER until set. */
    uint64_t started_usec;
    uint64_t time_limit_usec; /* a duration, or 0 */
    uint64_t time_limit_grace_usec;
    uint64_t limit_set_usec; /* a limit that is already past when it is set still gets its grace */
    uint64_t term_at_usec;
    uint64_t kill_at_usec;
    uint64_t give_up_at_usec;
    bool term_sent, kill_sent;
};

void watch_init(struct watch *watch, const struct launch_host *host);
/* Closes its descriptors, and tells nobody. */
void watch_close(struct watch *watch);
/* For when its report has been stored. */
void watch_reset(struct watch *watch);

/* Takes the descriptors. */
void watch_obey(struct watch *watch, const struct shim_order *order, int fds[SHIM_FDS]);
void watch_read_lifeline(struct watch *watch);
/* The lifeline if it should be read now, else -1. */
int watch_lifeline_to_poll(const struct watch *watch);

/* TERM now, and KILL after the grace. */
void watch_stop(struct watch *watch, enum shim_ending ending, uint64_t grace_usec);

/* Does whatever is due, and returns the steady time at which more will be. */
uint64_t watch_advance(struct watch *watch);

/* The daemon has gone. A job that it never confirmed must not start. */
void watch_lose_daemon(struct watch *watch);
struct lifeline_message watch_describe_end(const struct watch *watch);
void watch_tell_client_of_end(const struct watch *watch);
