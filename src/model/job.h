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

    struct request request;
    uint64_t time_limit_usec; /* 0: none, as for the next one */
    uint64_t wait_timeout_usec;
    uint64_t submitted_usec; /* dates; 0 until they happen */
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
};

uint64_t request_amount(const struct request *request, size_t resource);
void request_set_amount(struct request *request, size_t resource, uint64_t amount);
void request_copy(struct request *to, const struct request *from);
void request_done(struct request *request);
/* How many of the pinned devices that the machine knows are of this resource. */
uint64_t request_pinned(const struct request *request, const struct machine *machine, size_t resource);

/* From TERM to KILL at its time limit: less than usual if that would delay a job that it passed. */
uint64_t job_time_limit_grace_usec(const struct job *job);

/* The date of its KILL if it is cancelled now: after its grace, unless its time limit brings that sooner. */
uint64_t job_stop_by_usec(const struct job *job, uint64_t now_usec);

void job_done(struct job *job);
void job_command_done(struct job_command *command);

#define auto_request __attribute__((cleanup(request_done)))
#define auto_job __attribute__((cleanup(job_done)))
#define auto_command __attribute__((cleanup(job_command_done)))
