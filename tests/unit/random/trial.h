/* One seeded run of a random tree and workload, watched by checks that know only the scheduler's
 * public face. */
#pragma once

#include "../world.h"

#define QUEUES_MAX 48
/* Counted like a resource: each job needs one. */
#define JOBS WORLD_RESOURCES

struct trial {
    unsigned seed;
    unsigned dice;
    struct world *world;
    struct buffer log; /* printed on failure */

    const struct queue_spec *leaves[QUEUES_MAX];
    size_t n_leaves;
    /* By the queue's position. */
    uint64_t guarantee[QUEUES_MAX][WORLD_RESOURCES];
    uint64_t full_guarantee[QUEUES_MAX][WORLD_RESOURCES]; /* with every device in service */
    uint64_t maximum[QUEUES_MAX][WORLD_RESOURCES];

    bool is_endless; /* so long that age changes the order, which the checks on order do not follow */
    uint64_t n_preempted;
    bool jobs_run_to_limits;          /* and for ever if they have none */
    unsigned backfills_until_refusal; /* 0: refuse none */
    uint64_t refused_passed_job, refused_until_usec;
};

#define auto_trial __attribute__((cleanup(trial_done)))

/* trial.c */
void trial_init(struct trial *trial, unsigned seed);
void trial_done(struct trial *trial);
void trial_note(struct trial *trial, const char *format, ...) __attribute__((format(printf, 2, 3)));
void trial_fail(struct trial *trial, const char *promise, const struct world_job *job);
uint64_t trial_submit(struct trial *trial, struct ask ask);
void trial_finish(struct trial *trial, struct world_job *job);
void trial_drain(struct trial *trial, const char *device, bool drained);
/* Carries out and checks every decision. */
void trial_settle(struct trial *trial);
/* Goes on to the next job's end, but not past `until_usec`, and settles. False if there was no such end. */
bool trial_step(struct trial *trial, uint64_t until_usec);
void trial_run_jobs_to_limits(struct trial *trial);

/* generate.c */
unsigned roll(struct trial *trial, unsigned sides);
void generate_world(struct trial *trial);
struct ask generate_ask(struct trial *trial);
const char *generate_device(struct trial *trial);

/* facts.c: the state of the world, counted afresh from its jobs */
enum limit_kind {
    LIMIT_USER,
    LIMIT_GUARANTEE,
    LIMIT_MAXIMUM
};

struct limit {
    enum limit_kind kind;
    const struct queue_spec *queue;
    uid_t uid;
};

/* From the job's user's limit out to the machine, which is the root's maximum. */
#define LIMITS_FOREACH(limit, of)                                                                            \
    for (struct limit limit = {LIMIT_USER, (of)->queue, (of)->job.uid}; limit.queue;                         \
         limit = wider_limit(limit))

struct limit wider_limit(struct limit limit);
bool limit_covers(struct limit limit, const struct world_job *job);
/* NO_LIMIT if it does not bind this job. */
uint64_t limit_size(const struct trial *trial, struct limit limit, const struct world_job *job,
                    size_t resource);
uint64_t limit_used(const struct trial *trial, struct limit limit, size_t resource);
bool fits_limit(const struct trial *trial, struct limit limit, const struct world_job *job);
bool fits_now(const struct trial *trial, const struct world_job *job);
bool fits_idle_machine(const struct trial *trial, const struct world_job *job);

uint64_t need(const struct world_job *job, size_t resource);
bool is_running(const struct world_job *job);
bool is_inside(const struct queue_spec *inner, const struct queue_spec *outer);
uint64_t queue_used(const struct trial *trial, const struct queue_spec *queue, size_t resource);
bool queue_names(const struct trial *trial, const struct queue_spec *queue, size_t resource);
bool any_queue_names(const struct trial *trial, size_t resource);
/* Of two jobs in one queue. The fair order may put any other user first. */
bool may_be_ahead_in_queue(const struct world_job *job, const struct world_job *of);
/* Whether it fits every maximum beside the other queues' guarantees: all of them, or what they hold
 * of them. */
bool fits_beside_guarantees(const struct trial *trial, const struct world_job *job, bool only_held);

/* check_*.c */
void check_division(struct trial *trial);
void check_start(struct trial *trial, const struct decision *decision);
void check_victims(struct trial *trial, const struct decision *decision);
void check_nothing_idles(struct trial *trial);
void check_survey_agrees(struct trial *trial);
void check_guarantees(struct trial *trial);
void check_claims(struct trial *trial);
void note_claim(struct trial *trial, const struct decision *decision);
