/* Plays a list of jobs through the scheduler in simulated time. */
#pragma once

#include "sched/scheduler.h"

struct replay_job {
    /* Set the id, uid, queue, request, submitted_usec, and any time limit, priority or no_borrow. For one
     * that is already running, also `state` and started_usec. The state, started_usec, ended_usec and
     * `preemptions` are updated as it goes; a job that is refused ends as ALLOT_FAILED with a `reason`, and
     * one that can never start is left waiting. */
    struct job job;
    uint64_t duration_usec; /* which the scheduler is never shown; may be USEC_NEVER */

    uint64_t waited_usec; /* in all, counting after each preemption */
    uint64_t ran_usec;    /* in all */
    uint64_t wasted_usec; /* the part of that in runs that were preempted */

    struct ticket ticket;
    uint64_t queued_usec;
    uint64_t stops_usec;
};

struct replay {
    const struct policy *policy;
    struct machine *machine; /* of countable resources only, none in use */
    struct replay_job *jobs; /* in order of submission and of id */
    size_t n_jobs;
    uint64_t start_usec;                /* jobs submitted earlier are all there when it begins; may be 0 */
    bool admits;                        /* apply the queues' time limits and refusals, as the daemon would */
    const struct replay_job *stop_when; /* optional: stop as soon as this one starts */
};

/* A preempted job takes its whole grace to end, and later runs again from its beginning. */
void replay_run(const struct replay *replay);
