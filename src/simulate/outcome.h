/* Replays a workload, and sums up what became of each queue's jobs. */
#pragma once

#include "simulate/workload.h"

struct waits {
    uint64_t mean_usec, median_usec, p95_usec, max_usec;
};

/* Of a queue and those beneath it. The root's also counts the jobs that no queue would take. */
struct tally {
    const struct queue_spec *queue;
    uint64_t n_jobs, n_refused, n_never_started, n_timed_out, n_preemptions;
    char *first_refusal;

    struct buffer waited_usec; /* of uint64_t, one for each job that ran */
    struct waits waits;
    double used_hours[RESOURCES_MAX]; /* times the amount held */
    double lost_hours[RESOURCES_MAX]; /* the part of that in runs that were preempted */
};

struct outcome {
    struct tally *tallies; /* in the config's order, after the root's */
    size_t n_tallies;
    uint64_t span_usec; /* from the first submission to the last end */
};

#define auto_outcome __attribute__((cleanup(outcome_done)))

/* Uses up the workload's arrivals. Requests for a resource of unknown size are dropped. */
void outcome_simulate(struct outcome *outcome, struct workload *workload);
void outcome_done(struct outcome *outcome);

/* From 0 to 1: how much of the machine's supply over the whole span the queue used. */
double outcome_share(const struct outcome *outcome, const struct tally *tally, const struct machine *machine,
                     size_t resource);
