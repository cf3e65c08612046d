/*
 * Who goes next. docs/queues.md gives the rules.
 *
 * It does no I/O and has no clock, and only reads the machine and the jobs. The caller carries out each
 * decision and tells it of every change, so the daemon, the simulator and the tests all drive this same code.
 */
#pragma once

#include "model/job.h"
#include "model/policy.h"

struct account;
struct lane;
struct scheduler;

enum ticket_state {
    TICKET_OUT,
    TICKET_BLOCKED, /* counted as waiting, but not to be started until the caller enqueues it */
    TICKET_WAITING,
    TICKET_CLAIMING, /* waiting for the jobs that were preempted for it, ahead of all others */
    TICKET_RUNNING,
    TICKET_LEAVING, /* running, but known to end soon */
};

/* A job as the scheduler holds it. The caller sets only the first two members. */
struct ticket {
    const struct job *job;
    bool absent; /* its client must reconnect before it can start */

    enum ticket_state state;
    struct account *account;
    struct lane *lane;
    uint64_t arrival;   /* counts up; a job that is preempted arrives again */
    bool is_senior;     /* it has been passed so often that it now goes first */
    bool claim_is_firm; /* it borrows nothing, not even from its queue's siblings */
    bool is_preempted;
    unsigned times_passed; /* by later jobs whose bitstreams were loaded */
    uint64_t turn_usec;    /* when it would have started had none passed it, or 0 until then */
    struct buffer demands; /* what its queue is charged while it runs */
    uint64_t started_usec;
    uint64_t ends_usec; /* USEC_NEVER if unknown */
    struct ticket *prev, *next;
    struct ticket *prev_ending, *next_ending;
};

enum decision_kind {
    DECIDE_NOTHING,
    DECIDE_START,
    DECIDE_RECLAIM
};

struct decision {
    enum decision_kind kind;
    struct ticket *ticket;
    struct buffer devices;  /* START: strings */
    uint64_t passed_job;    /* START: the job that it backfills ahead of, or 0 */
    uint64_t must_end_usec; /* and when that one is due */
    struct buffer victims;  /* RECLAIM: of struct ticket *, already marked as leaving; perhaps none */
};

#define auto_decision __attribute__((cleanup(decision_done)))
void decision_done(struct decision *decision);

/* Both must outlive it. Remove every ticket before freeing it. */
struct scheduler *scheduler_new(const struct policy *policy, const struct machine *machine);
void scheduler_free(struct scheduler *scheduler);

/* The job must not change while it waits. If its queue is not in the policy, that is kept as draining. */
void scheduler_enqueue(struct scheduler *scheduler, struct ticket *ticket);
void scheduler_block(struct scheduler *scheduler, struct ticket *ticket);
/* Counts the job as running, with `request`, from its own start if it has one. Repeat it when
 * either changes. */
void scheduler_start(struct scheduler *scheduler, struct ticket *ticket, const struct request *request,
                     uint64_t now_usec);
void scheduler_mark_leaving(struct scheduler *scheduler, struct ticket *ticket, uint64_t by_usec);
/* From any state. */
void scheduler_remove(struct scheduler *scheduler, struct ticket *ticket, uint64_t now_usec);

/* Call it again, after carrying out each decision, until there is nothing to do. */
void scheduler_decide(struct scheduler *scheduler, uint64_t now_usec, struct decision *decision);

/* The waiting job that is likeliest to start next, or NULL. */
const struct ticket *scheduler_first(const struct scheduler *scheduler);
/* Whether a job that was given `chosen` could have this free device instead, and wrong no waiting job. */
bool scheduler_may_substitute(struct scheduler *scheduler, const struct job *job, const struct device *device,
                              const struct device *chosen);

/* Appends devices that will be free for the whole of a new booking, or else says what is in the way. */
int scheduler_plan_booking(struct scheduler *scheduler, const struct job *job, uint64_t now_usec,
                           struct buffer *devices, struct allot_error *err);

/* False if the queue is not fair. */
bool scheduler_get_usage(struct scheduler *scheduler, const char *queue, uid_t uid, struct usage *ret_usage);
/* After the running jobs have been counted. */
void scheduler_set_usage(struct scheduler *scheduler, const char *queue, uid_t uid, struct usage usage);

struct queue_status {
    const struct queue_spec *spec;
    bool draining;
    uint64_t n_waiting, n_running;
    uint64_t guarantee[RESOURCES_MAX], maximum[RESOURCES_MAX], used[RESOURCES_MAX];
};

/* Each queue before its children. */
typedef void queue_visitor(const struct queue_status *status, void *userdata);
void scheduler_visit_queues(struct scheduler *scheduler, queue_visitor *visit, void *userdata);
