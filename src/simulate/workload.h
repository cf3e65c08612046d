/* The jobs to simulate, wherever they come from, each sent to its queue as the daemon would send it. */
#pragma once

#include "config/config.h"
#include "model/job.h"

#define WORKLOAD_JOBS_MAX 2000000

/* Where one user's jobs that name one queue go. */
struct route {
    uid_t uid;
    const struct queue_spec *queue; /* NULL if they are refused */
    char *refusal;
    bool is_diverted; /* the config lacks the queue that they name */
    struct buffer key;
    UT_hash_handle hh;
};

struct arrival {
    uint64_t submitted_usec;
    uint64_t duration_usec;
    uint64_t time_limit_usec;
    int priority;
    bool no_borrow;
    struct request request;

    /* Set by workload_add. */
    const struct route *route;
    size_t position;
};

struct workload {
    const struct config *config;
    struct machine machine;
    const char *size_sources[RESOURCES_MAX]; /* NULL where nothing has said how much there is */
    bool is_wanted[RESOURCES_MAX];           /* by some job */

    struct buffer arrivals; /* of struct arrival, as they were read */
    size_t n_arrivals;
    uint64_t total_duration_usec;

    size_t n_skipped; /* never ran, so that their durations are unknown */
    size_t n_diverted;
    struct buffer missing_queues;  /* strings: the first few that the config lacks */
    struct buffer ignored_columns; /* strings */

    struct route *routes;
    struct submitter *submitters;
};

#define auto_workload __attribute__((cleanup(workload_done)))

void workload_init(struct workload *workload, const struct config *config);
void workload_done(struct workload *workload);

/* Takes the arrival's request if it succeeds. `user` is a name or a uid; it and `queue` may be empty. */
int workload_add(struct workload *workload, struct arrival *arrival, const char *user, const char *queue,
                 struct allot_error *err);
