/* A job as the store keeps it. Its command is apart, so that waiting jobs cost little memory. */
#pragma once

#include "base/buffer.h"
#include "model/machine.h"
#include "model/state.h"

#include <sys/types.h>

#define NO_EXIT_CODE (-1)
#define PRIORITY_MAX 1000
#define JOB_NAME_MAX_BYTES 128

struct demand {
    size_t resource;
    uint64_t amount;
};

struct request {
    struct buffer
        demands;        /* of struct demand, none zero, in order of resource; they count the pinned devices */
    struct buffer pins; /* strings: the ids of devices asked for by name */
    bool implied_vcore; /* counted because nothing else was asked for, and so not a limit */
    struct buffer conditions; /* strings; see condition.h */
    bool spread;
    struct buffer bitstream; /* see bitstream.h */
};

enum dependency_kind {
    AFTER_SUCCESS,
    AFTER_FAILURE,
    AFTER_ANY_END
};

/* The store keeps arrays of these, and of the next, as they are. */
struct dependency {
    uint64_t job_id;
    uint64_t kind;
};

struct task_range {
    uint64_t first, last, step;
};

/* How far an array has got. Its tasks become jobs one by one, as each is given devices. */
struct task_counts {
    uint64_t total;
    uint64_t most_at_once; /* 0: no limit */
    uint64_t made, done, failed;
};

struct job {
    uint64_t id;
    enum job_kind kind;
    enum allot_state state;
    uid_t uid;
    char *name;  /* or NULL */
    char *pool;  /* NULL for a local job */
    char *queue; /* its path, without "root."; empty for a pool's job */
    int priority;
    bool no_borrow;
    bool terminal; /* it runs in the background on a terminal of its own */

    struct buffer dependencies; /* of struct dependency: those that are not met yet */
    struct task_counts tasks;   /* of an array */
    uint64_t array_id;          /* of a task, as is the next; else 0 */
    uint64_t task_id;
    uint64_t retries;     /* how often it is run again if it fails */
    uint64_t attempts;    /* how often it has been */
    uint64_t retried_as;  /* the job that repeats it, or 0 */
    uint64_t starts_usec; /* of a booking; else 0 */

    struct request request;
    uint64_t time_limit_usec; /* 0: none, as for the next one */
    uint64_t wait_timeout_usec;
    uint64_t submitted_usec; /* dates; 0 until they happen */
    uint64_t ready_usec;     /* when its last run ended, its dependencies were met or its booking was due */
    uint64_t started_usec;
    uint64_t ended_usec;

    int exit_code;
    char *reason;  /* why it ended, or is being cancelled */
    char *warning; /* what has gone wrong with its devices while it ran */
    bool cancelling;
    uint64_t grace_usec;
    uint64_t preempted_for; /* the job for which it is being cancelled, if that is why */
    uint64_t preemptions;
    uint64_t passed_job;    /* the job that it was backfilled ahead of, or 0 */
    uint64_t must_end_usec; /* and when that one is due */

    struct buffer devices;       /* strings: the ids that it was given */
    struct buffer held;          /* strings: the ids that the ledger has against it right now */
    struct buffer runtime_env;   /* strings: NAME=value, or NAME to unset */
    struct buffer runtime_nodes; /* of struct node_range */
    struct buffer denied_nodes;  /* likewise: kept from it although they may not be allot's */
    char *witness;               /* the name of its shim, or the identity of a lease's process */
};

/* What a job needs in order to run as its submitter's shell would have run it. */
struct job_command {
    struct buffer argv;        /* strings */
    struct buffer environment; /* strings */
    struct buffer credentials; /* struct credentials, then its groups */
    char *directory;
    char *output; /* NULL: the log that allot keeps, or the caller's descriptors */
    char *token;
    struct buffer task_ranges; /* of an array: of struct task_range */
    struct buffer task_lines;  /* strings: of an array, none or one for each task; of a task, its own */
};

uint64_t request_amount(const struct request *request, size_t resource);
void request_set_amount(struct request *request, size_t resource, uint64_t amount);
void request_copy(struct request *to, const struct request *from);
void request_done(struct request *request);
/* How many of the pinned devices that the machine knows are of this resource. */
uint64_t request_pinned(const struct request *request, const struct machine *machine, size_t resource);

/* The part of each of its devices of this resource that it takes. */
uint64_t request_share(const struct request *request, const struct machine *machine, size_t resource);
/* How many devices it needs besides those that it has pinned. */
uint64_t request_unpinned(const struct request *request, const struct machine *machine, struct demand need);

/* A lease with no process: it stands for a container that its pool's engine runs. */
static inline bool job_is_claim(const struct job *job)
{
    return job->kind == JOB_LEASE && job->pool && !job->witness;
}

/* Whether its output goes on from an earlier run's. */
static inline bool job_has_run_before(const struct job *job)
{
    return job->preemptions + job->attempts > 0;
}

/* From TERM to KILL at its time limit: less than usual if that would delay a job that it passed. */
uint64_t job_time_limit_grace_usec(const struct job *job);

/* The date of its KILL if it is cancelled now: after its grace, unless its time limit brings that sooner. */
uint64_t job_stop_by_usec(const struct job *job, uint64_t now_usec);

/* A new job of the same kind and owner that asks for the same. */
struct job job_like(const struct job *job);

/* An array counts as running from its first task's start. */
static inline enum allot_state job_shown_state(const struct job *job)
{
    return job->state == ALLOT_WAITING && job->tasks.made > 0 ? ALLOT_RUNNING : job->state;
}

void job_done(struct job *job);
void job_command_done(struct job_command *command);

#define auto_request __attribute__((cleanup(request_done)))
#define auto_job __attribute__((cleanup(job_done)))
#define auto_command __attribute__((cleanup(job_command_done)))
