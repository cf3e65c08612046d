/* Choosing whom to preempt for a job that is within its guarantee. */
#include "sched/state.h"

#include <sys/param.h>

/* A job that is still here this long after it should have gone is stuck, and no claim can count on it. */
#define OVERDUE_USEC (5 * USEC_PER_SEC)

struct shortfall {
    const struct pool *pool;
    size_t resource;
    uint64_t holder;           /* for a pinned device, the only job that will do; else 0 */
    const struct queue *owner; /* whose guarantee gives the right to it */
    uint64_t missing;
    uint64_t found;
};

/* What is taken as gone in this attempt. */
static uint64_t *freed(const struct scheduler *scheduler, struct pool *pool, size_t resource)
{
    struct slot *slot = pool_slot(scheduler, pool, resource);

    if (slot->trial != scheduler->trial)
        slot->freed = 0;
    slot->trial = scheduler->trial;
    return &slot->freed;
}

static void take_as_gone(const struct scheduler *scheduler, const struct ticket *ticket)
{
    NEEDS_FOREACH(need, &ticket->demands) {
        *freed(scheduler, &ticket->account->pool, need.resource) += need.amount;
        for (struct queue *queue = ticket->account->queue; queue; queue = queue->parent) {
            *freed(scheduler, &queue->guarantee, need.resource) += need.amount;
            *freed(scheduler, &queue->maximum, need.resource) +=
                pool_share_of(scheduler, &queue->maximum, ticket, need.resource);
        }
    }
}

static bool is_going(const struct scheduler *scheduler, const struct ticket *ticket)
{
    return ticket->state == TICKET_LEAVING && scheduler->now_usec < ticket->ends_usec + OVERDUE_USEC &&
           ticket->ends_usec <= scheduler->now_usec + scheduler->policy->grace_usec;
}

/* False if the claimant has no right to it. */
static bool add_shortfall(const struct scheduler *scheduler, const struct ticket *claimant,
                          struct shortfall shortfall, struct buffer *shortfalls)
{
    if (shortfall.missing == 0)
        return true;
    if (shortfall.resource == JOB_SLOT || shortfall.pool->kind == POOL_USER ||
        shortfall.pool->kind == POOL_GUARANTEE)
        return false;
    shortfall.owner = guarantee_covering(scheduler, claimant, shortfall.resource);
    buffer_append(shortfalls, &shortfall, sizeof shortfall);
    return shortfall.owner != NULL;
}

static bool find_shortfalls(const struct scheduler *scheduler, const struct ticket *claimant,
                            struct buffer *shortfalls)
{
    const struct job *job = claimant->job;

    for (struct pool *pool = &claimant->account->pool; pool; pool = pool->wider)
        NEEDS_FOREACH(need, &job->request.demands) {
            const struct slot *slot = pool_slot(scheduler, pool, need.resource);
            uint64_t wanted =
                minus(slot->used + slot->promised + need.amount, *freed(scheduler, pool, need.resource));
            struct shortfall shortfall = {pool, need.resource, .missing = minus(wanted, slot->limit)};

            if (pool_limits_job(scheduler, pool, job, need.resource) &&
                !add_shortfall(scheduler, claimant, shortfall, shortfalls))
                return false;
        }

    STRINGS_FOREACH(id, &job->request.pins) {
        const struct device *device = machine_device(scheduler->machine, id);
        const struct ticket *holder = scheduler->running;

        if (!device || !device_in_service(device))
            return false;
        for (const struct ticket *other = scheduler->claimants; other && other != claimant;
             other = other->next)
            if (strings_contain(&other->job->request.pins, id))
                return false;
        while (holder && holder->job->id != device->holder)
            holder = holder->next;

        struct shortfall shortfall = {&scheduler->root->maximum, device->resource, device->holder,
                                      .missing = device->holder && !(holder && is_going(scheduler, holder))};
        if (!add_shortfall(scheduler, claimant, shortfall, shortfalls))
            return false;
    }
    return true;
}

/* Its queue, and each above that up to where it meets the owner's line, holds more than its guarantee. */
static bool is_borrowing(const struct scheduler *scheduler, const struct ticket *ticket,
                         const struct shortfall *shortfall)
{
    if (queue_contains(shortfall->owner, ticket->account->queue) ||
        pool_share_of(scheduler, shortfall->pool, ticket, shortfall->resource) == 0)
        return false;

    for (struct queue *queue = ticket->account->queue; !queue_contains(queue, shortfall->owner);
         queue = queue->parent) {
        const struct slot *slot = &queue->guarantee.slots[shortfall->resource];

        if (slot->used <= slot->limit + *freed(scheduler, &queue->guarantee, shortfall->resource))
            return false;
    }
    return true;
}

/* Youngest first, each taken as gone, so that a queue offers no more jobs than take it past its guarantee. */
static void list_borrowers(const struct scheduler *scheduler, const struct buffer *shortfalls,
                           struct buffer *borrowers)
{
    for (struct ticket *ticket = scheduler->running ? scheduler->running->prev : NULL; ticket;
         ticket = ticket == scheduler->running ? NULL : ticket->prev) {
        if (ticket->state != TICKET_RUNNING || ticket->job->state != ALLOT_RUNNING || ticket->job->no_borrow)
            continue;
        VECTOR_FOREACH(const struct shortfall, shortfall, shortfalls)
            if (pool_contains(shortfall->pool, ticket) && is_borrowing(scheduler, ticket, shortfall)) {
                take_as_gone(scheduler, ticket);
                buffer_append(borrowers, &ticket, sizeof(struct ticket *));
                break;
            }
    }
}

static uint64_t relief(const struct scheduler *scheduler, const struct ticket *ticket,
                       const struct shortfall *shortfall)
{
    if (shortfall->holder)
        return shortfall->holder == ticket->job->id;
    return pool_contains(shortfall->pool, ticket)
               ? pool_share_of(scheduler, shortfall->pool, ticket, shortfall->resource)
               : 0;
}

/* Of equals, the youngest. NULL if none would help. */
static struct ticket **most_helpful(const struct scheduler *scheduler, const struct buffer *borrowers,
                                    const struct buffer *shortfalls)
{
    struct ticket **best = NULL;
    double best_help = 0;

    VECTOR_FOREACH(struct ticket *, candidate, borrowers) {
        double help = 0;

        VECTOR_FOREACH(const struct shortfall, shortfall, shortfalls)
            if (*candidate)
                help += (double)MIN(relief(scheduler, *candidate, shortfall),
                                    minus(shortfall->missing, shortfall->found)) /
                        (double)shortfall->missing;
        if (help > best_help) {
            best_help = help;
            best = candidate;
        }
    }
    return best;
}

/* Adds or takes away one job's relief, and returns whether nothing is then missing. */
static bool tally(const struct scheduler *scheduler, const struct ticket *ticket, bool adds,
                  struct buffer *shortfalls)
{
    bool is_covered = true;

    VECTOR_FOREACH(struct shortfall, shortfall, shortfalls) {
        uint64_t amount = relief(scheduler, ticket, shortfall);

        shortfall->found += adds ? amount : -amount;
        is_covered &= shortfall->found >= shortfall->missing;
    }
    return is_covered;
}

bool reclaim_plan(struct scheduler *scheduler, const struct ticket *claimant, struct buffer *victims)
{
    auto_buffer struct buffer shortfalls = {0}, borrowers = {0}, chosen = {0};

    scheduler->trial++;
    for (const struct ticket *ticket = scheduler->ending;
         ticket && ticket->ends_usec <= scheduler->now_usec + scheduler->policy->grace_usec;
         ticket = ticket->next_ending)
        if (is_going(scheduler, ticket))
            take_as_gone(scheduler, ticket);
    if (claimant->absent || !find_shortfalls(scheduler, claimant, &shortfalls))
        return false;
    if (shortfalls.size == 0)
        return true;

    list_borrowers(scheduler, &shortfalls, &borrowers);
    for (bool is_covered = false; !is_covered;) {
        struct ticket **best = most_helpful(scheduler, &borrowers, &shortfalls);
        if (!best)
            return false;
        is_covered = tally(scheduler, *best, true, &shortfalls);
        buffer_append(&chosen, best, sizeof(struct ticket *));
        *best = NULL;
    }

    /* With several resources short, later choices may have made an earlier one needless. */
    VECTOR_FOREACH(struct ticket *, victim, &chosen)
        if (!tally(scheduler, *victim, false, &shortfalls)) {
            tally(scheduler, *victim, true, &shortfalls);
            buffer_append(victims, victim, sizeof(struct ticket *));
        }
    return true;
}
