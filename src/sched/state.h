/* The scheduler's insides, shared by its files. */
#pragma once

#include "base/clock.h"
#include "model/condition.h"
#include "sched/line.h"
#include "sched/scheduler.h"

/* Being a running job is counted like a resource, of which each job needs one, so limits on jobs need no code
 * of their own. */
#define JOB_SLOT RESOURCES_MAX

/* One resource in one pool. */
struct slot {
    uint64_t limit;
    uint64_t nominal; /* the limit with every device in service */
    uint64_t used;
    uint64_t protected; /* of a guarantee: in use within its children's */
    bool is_named;      /* a guarantee says something of it */
    uint64_t least;     /* of a queue's maximum: no more than any of its waiting jobs needs */

    /* These belong to one pass, and read as zero in any other. */
    uint64_t pass;
    uint64_t kept; /* for waiting jobs that came earlier in the pass */
    uint64_t kept_for;
    uint64_t kept_until_usec; /* they cannot start before this, as far as time limits tell */
    uint64_t promised;        /* the part of `kept` that is for claimants */
    uint64_t promised_firmly;
    uint64_t claimed; /* of a guarantee: spoken for by earlier jobs */
    uint64_t awaited; /* of a guarantee: wanted by earlier jobs of this very queue that must borrow */

    /* And this to one attempt at reclaiming. */
    uint64_t trial;
    uint64_t freed;
};

enum pool_kind {
    POOL_USER,
    POOL_GUARANTEE,
    POOL_MAXIMUM,
    POOL_MACHINE
};

/* Anything that a job must fit into. Its pools form a chain, from its user's limit out to the machine. */
struct pool {
    enum pool_kind kind;
    struct queue *queue;
    struct pool *wider;
    struct slot jobs;
    struct slot *slots;
    size_t n_slots;
};

#define STALL_RESOURCES_MAX 3

struct queue {
    /* First and together: all that a pass reads of a queue that it skips. See stall.c. */
    struct line line;
    bool is_stalled;
    bool stall_rests_on_fair_order;
    uint64_t jumped_in_pass; /* the last in which a job of its own was tried out of order */
    struct demand stall_free[STALL_RESOURCES_MAX]; /* it stays stalled while this much is free; ends at a 0 */

    const struct queue_spec *spec;
    struct queue_spec *own_spec; /* a draining queue's, which the policy no longer has */
    struct queue *parent;
    struct queue **children; /* those with waiting jobs first, and of them the most deserving */
    bool *settled;           /* for each of them: stalled, whatever is free and whatever the time */
    size_t n_children;
    struct pool guarantee, maximum;

    double share;            /* its dominant share of the machine, over its guarantee's, times `slowness` */
    double typical_run_usec; /* a moving average over its jobs that have ended by themselves */
    uint64_t oldest;         /* the id of the first job that waits in it or below, or UINT64_MAX */
    uint64_t n_waiting;
    uint64_t shortest_usec; /* no more than any of its waiting jobs' time limits */
    bool summary_is_stale;

    uint64_t sorted_in_pass;
    struct account *accounts;
    UT_hash_handle hh;
};

/* One user in one queue. */
struct account {
    uid_t uid;
    struct queue *queue;
    struct pool pool;
    uint64_t n_waiting;
    struct usage usage;
    double fair_key;
    UT_hash_handle hh;
};

/* From the most lasting to the least. */
enum obstacle_kind {
    OBSTACLE_NONE,
    OBSTACLE_PIN_OUT_OF_SERVICE, /* or booked before the job could end */
    OBSTACLE_TOO_FEW_MATCH,      /* of the devices in service */
    OBSTACLE_OVER_LIMIT,         /* it would not fit the pool even if that were empty */
    OBSTACLE_PIN_HELD,
    OBSTACLE_MATCHES_HELD,
    OBSTACLE_FULL,
    OBSTACLE_KEPT,
    OBSTACLE_BEHIND,
    OBSTACLE_CLIENT_ABSENT,
};

struct obstacle {
    enum obstacle_kind kind;
    struct pool *pool;
    struct demand wanted;
    const char *pin;
    uint64_t ahead; /* a waiting job that must start first, or 0 */
};

/* The waiting jobs of one account that ask for just the same. Only its first is ever examined. */
struct lane {
    struct buffer key;
    struct ticket *tickets;  /* in order of id; never empty */
    uint64_t pass;           /* the last that tried it */
    uint64_t guarantee_pass; /* and the last that counted it against the guarantees */
    struct obstacle obstacle;
    UT_hash_handle hh;
};

struct kept_device {
    const struct device *device;
    uint64_t job_id;
};

/* Whether one job can have one device, from best to worst. */
enum availability {
    DEVICE_AVAILABLE,
    DEVICE_KEPT, /* for an earlier job */
    DEVICE_HELD,
    DEVICE_UNAVAILABLE, /* out of service, or booked before the job could end */
};

/* The devices of one resource that a job can take. It lasts until the next pass. */
struct narrowing {
    const struct device *const *devices;
    size_t count;

    /* These leave out the devices that it has pinned. */
    uint64_t wanted;
    uint64_t total;
    uint64_t in_service, free, available; /* how many are no worse than HELD, KEPT and AVAILABLE for it */
};

#define NARROWING_FOREACH(item, narrowing)                                                                   \
    for (const struct device *const *item = (narrowing)->devices;                                            \
         item && item < (narrowing)->devices + (narrowing)->count; item++)

struct scheduler {
    const struct policy *policy;
    const struct machine *machine;
    size_t n_resources; /* that the pools have slots for */
    struct supply supply[RESOURCES_MAX];
    bool is_guaranteed[RESOURCES_MAX]; /* some queue has a guarantee of it */

    struct queue *root;
    struct queue *leaves;     /* by label */
    struct buffer queues;     /* of struct queue *, each before its children */
    struct lane *lanes;       /* by key */
    struct ticket *claimants; /* the firm ones first */
    struct ticket *running;   /* oldest first */
    struct ticket *ending;    /* those whose end is known, soonest first */
    uint64_t n_leaving;
    uint64_t n_timed;       /* waiting jobs that have a time limit */
    uint64_t n_conditional; /* and that have conditions */

    struct selection *selections;
    uint64_t generation; /* of the machine, when they were made */
    bool is_mixed;       /* some resource has devices that are not alike */

    struct image *images;
    size_t n_images_kept; /* when they were last weeded */
    uint64_t n_image_starts;

    struct buffer seniors; /* of struct ticket *, in the order that they became so */
    uint64_t starts_this_round;
    uint64_t n_arrivals, n_arrivals_before_round;

    uint64_t now_usec;
    uint64_t pass;
    uint64_t trial;
    bool keeps_something;       /* in this pass */
    struct buffer kept_devices; /* of struct kept_device, in this pass */
};

#define SCHEDULER_FOREACH_QUEUE(item, scheduler) VECTOR_FOREACH(struct queue *, item, &(scheduler)->queues)

/* The demands, and then a job slot. */
#define NEEDS_FOREACH(need, demands)                                                                         \
    for (struct demand *next_ = (struct demand *)(void *)(demands)->data, need;                              \
         next_need(demands, &next_, &need);)

static inline bool next_need(const struct buffer *demands, struct demand **cursor, struct demand *ret_need)
{
    static struct demand finished;

    if (*cursor == &finished)
        return false;
    if (*cursor && (char *)*cursor < demands->data + demands->size) {
        *ret_need = *(*cursor)++;
    } else {
        *ret_need = (struct demand){JOB_SLOT, 1};
        *cursor = &finished;
    }
    return true;
}

static inline uint64_t minus(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static inline struct slot *pool_slot(const struct scheduler *scheduler, struct pool *pool, size_t resource)
{
    struct slot *slot = resource == JOB_SLOT ? &pool->jobs : &pool->slots[resource];

    if (slot->pass != scheduler->pass) {
        slot->pass = scheduler->pass;
        slot->kept = slot->kept_for = slot->kept_until_usec = 0;
        slot->promised = slot->promised_firmly = slot->claimed = slot->awaited = 0;
    }
    return slot;
}

static inline bool obstacle_is_lasting(const struct obstacle *obstacle)
{
    return obstacle->kind == OBSTACLE_OVER_LIMIT || obstacle->kind == OBSTACLE_PIN_OUT_OF_SERVICE ||
           obstacle->kind == OBSTACLE_TOO_FEW_MATCH;
}

static inline bool queue_has_lanes(const struct queue *queue)
{
    return line_first(&queue->line) || (queue->n_children > 0 && queue->children[0]->oldest != UINT64_MAX);
}

/* tree.c */
struct account *tree_account(struct scheduler *scheduler, const char *queue, uid_t uid);
void tree_charge(struct scheduler *scheduler, const struct ticket *ticket, bool adds, uint64_t now_usec);
/* For a job that is ending by itself, before it is taken off its queue's charge. */
void tree_note_run(const struct ticket *ticket, uint64_t now_usec);
/* After a change to what a queue uses or what waits in it. */
void tree_rerank(const struct scheduler *scheduler, struct queue *queue);
/* Among its parent's children. */
size_t queue_rank(const struct queue *queue);
bool queue_contains(const struct queue *queue, const struct queue *inner);
bool pool_contains(const struct pool *pool, const struct ticket *ticket);
/* Present and recent use, as of now. */
double account_fair_key(const struct scheduler *scheduler, const struct account *account);

/* capacity.c */
/* Takes in whatever has changed on the machine. */
void capacity_refresh(struct scheduler *scheduler);
void capacity_resize(struct scheduler *scheduler);
void capacity_size_account(const struct scheduler *scheduler, struct account *account);

/* lanes.c */
void lanes_add(struct scheduler *scheduler, struct ticket *ticket);
void lanes_remove(struct scheduler *scheduler, struct ticket *ticket);
void lanes_sort(const struct scheduler *scheduler, struct queue *queue);
/* Makes `least` and `shortest_usec` exact again; jobs that leave only make them too low. */
void lanes_summarise(const struct scheduler *scheduler, struct queue *queue);

/* pools.c */
struct fit {
    struct obstacle obstacle;
    uint64_t passed_job;
    uint64_t must_end_usec;
    bool is_shut_out; /* all that is free of something that it needs is kept for others, and it cannot
                         backfill */
};

/* For a new job; or, with a running one's ticket, for `request` on top of what it has. */
struct fit pools_fit(struct scheduler *scheduler, const struct ticket *ticket, const struct request *request);
/* A guarantee is a limit only to a job that may not borrow. */
bool pool_limits_job(const struct scheduler *scheduler, const struct pool *pool, const struct job *job,
                     size_t resource);
/* How much of a resource the pool gets back when a running job in it ends. */
uint64_t pool_share_of(const struct scheduler *scheduler, const struct pool *pool,
                       const struct ticket *ticket, size_t resource);
/* Keeps what a blocked job needs from the jobs after it. */
void pools_keep(struct scheduler *scheduler, const struct ticket *ticket, const struct fit *fit);
/* The job that it is kept for in this pass, or 0. */
uint64_t pools_device_kept_for(const struct scheduler *scheduler, const struct device *device);
/* Whether nothing that waits in the queue could start, or would have anything left to keep. */
bool pools_exhausted_for(const struct scheduler *scheduler, struct queue *queue);

/* selection.c */
enum availability selection_availability(const struct scheduler *scheduler, const struct job *job,
                                         const struct device *device);
void selections_refresh(struct scheduler *scheduler);
void selections_clear(struct scheduler *scheduler);
/* False if any device of the resource will do. `request` is the job's own, or what it would add. */
bool selection_narrow(struct scheduler *scheduler, const struct job *job, const struct request *request,
                      struct demand need, struct narrowing *ret_narrowing);
bool narrowing_contains(const struct narrowing *narrowing, const struct device *device);
/* Whether the job's conditions let it take this device, and not every other. */
bool selection_singles_out(struct scheduler *scheduler, const struct job *job, const struct device *device);
/* That, or it has pinned it. */
bool job_seeks_device(struct scheduler *scheduler, const struct job *job, const struct device *device);

/* devices.c */
/* For a request that fits. Appends their ids, each resource's in the machine's order. */
void devices_choose(struct scheduler *scheduler, const struct job *job, const struct request *request,
                    struct buffer *devices);

/* images.c */
void images_count_waiting(struct scheduler *scheduler, const struct request *request, int change);
void images_count_start(struct scheduler *scheduler, const struct request *request);
void images_forget_unwanted(struct scheduler *scheduler);
/* What would be lost by giving it this card; the least is the best. */
double images_cost(const struct scheduler *scheduler, const struct request *request,
                   const struct device *device);
/* The job to start in place of one that fits, which may be that one. `fit` becomes its own. */
struct ticket *images_substitute(struct scheduler *scheduler, struct ticket *first, struct fit *fit);

/* bookings.c */
/* For a job that would start now. */
const struct booking *bookings_in_the_way(const struct scheduler *scheduler, const struct job *job,
                                          const struct device *device);
/* For a booking that is being made. */
enum availability bookings_availability(const struct scheduler *scheduler, const struct job *job,
                                        const struct device *device);

/* guarantee.c */
/* The lowest queue whose guarantee covers the job and names the resource; for JOB_SLOT, any resource. Or
 * NULL. */
struct queue *guarantee_covering(const struct scheduler *scheduler, const struct ticket *ticket,
                                 size_t resource);
/* Whether it needs something that other queues are guaranteed, and that no guarantee covers it for. */
bool guarantee_leaves_uncovered(const struct scheduler *scheduler, const struct ticket *ticket);
/* Whether its own queue's guarantee covers all that it needs of what is guaranteed to anyone. */
bool guarantee_is_firm(const struct scheduler *scheduler, const struct ticket *ticket);
/* Whether it cannot fit beside what other queues hold within their guarantees. */
bool guarantee_crowds_out(const struct scheduler *scheduler, const struct ticket *ticket);
/* Going by the least that the jobs waiting in `inner` need. */
bool guarantee_has_room(const struct scheduler *scheduler, struct queue *queue, struct queue *inner);
bool guarantee_could_cover_any(const struct scheduler *scheduler, struct queue *leaf);
/* Counts the job against its queues' guarantees for the jobs after it. */
void guarantee_claim(const struct scheduler *scheduler, const struct ticket *ticket);
/* Counts a job that must borrow against the later jobs of its queue, if it should hold them back. */
void guarantee_await(const struct scheduler *scheduler, const struct ticket *ticket);

/* stall.c */
/* Whether its children have only their own guarantees left in this pass. Only then do stalls count. */
bool stall_is_local(const struct scheduler *scheduler, struct queue *parent);
/* The first of the parent's children, from this one on, that may not be stalled. */
size_t stall_skip(const struct scheduler *scheduler, struct queue *parent, size_t from);
/* When a job of the queue is tried out of order. */
void stall_note_jump(const struct scheduler *scheduler, struct queue *leaf);
/* Before a scan, which takes it back if any job has its turn. */
void stall_assume(const struct scheduler *scheduler, struct queue *leaf);
void stall_note_awaited(const struct ticket *ticket);

/* reclaim.c */
/* Whether the job can start once the leaving jobs and these victims, which it appends, have gone. */
bool reclaim_plan(struct scheduler *scheduler, const struct ticket *ticket, struct buffer *victims);

/* seniors.c */
void seniors_count_start(struct scheduler *scheduler);
void seniors_remove(struct scheduler *scheduler, struct ticket *ticket);
bool seniors_want_device(struct scheduler *scheduler, const struct device *device);

/* pass.c */
/* Leaves every lane with its obstacle, and every pool with what is kept, and changes nothing else. */
void pass_survey(struct scheduler *scheduler, uint64_t now_usec);

/* scheduler.c */
/* NULL if it is not running. */
const struct ticket *running_ticket(const struct scheduler *scheduler, uint64_t job_id);
void ticket_set_claiming(struct scheduler *scheduler, struct ticket *ticket, bool claiming);

/* explain.c */
/* Appends why a booking rules the device out for the job. */
void booking_describe(const struct device *device, const struct booking *booking, struct buffer *text);
/* "4 gpu" */
struct short_text slot_amount(const struct scheduler *scheduler, size_t resource, uint64_t amount);
/* For any pool but the machine. */
void pool_describe_limit(const struct scheduler *scheduler, const struct pool *pool, size_t resource,
                         uint64_t limit, struct buffer *text);
/* "2 gpu with model=A100" */
void narrowing_describe(const struct scheduler *scheduler, const struct request *request, struct demand need,
                        const struct narrowing *narrowing, struct buffer *text);
