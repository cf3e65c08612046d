/* Choosing whom to preempt for a job that is within its guarantee. */
#include "sched/state.h"

#include <sys/param.h>

/* A job that is still here this long after it should have gone is stuck, and no claim can count on it. */
#define OVERDUE_USEC (5 * USEC_PER_SEC)

struct shortfall {
    const struct pool *pool;
    size_t resource;
    uint64_t holder;           /* the only job that will do, or 0 */
    const struct queue *owner; /* whose guarantee gives the right to it, or NULL */
    uint64_t missing;
    uint64_t found;

    /* If either is set, `missing` counts devices, and only these will do. */
    const struct device *pin;
    struct narrowing matches;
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

/* One that was cancelled with a longer grace can still be hurried. */
static bool can_preempt(const struct scheduler *scheduler, const struct ticket *ticket)
{
    return ticket->job->state == ALLOT_RUNNING &&
           (ticket->state == TICKET_RUNNING || ticket->ends_usec > scheduler->now_usec);
}

/* A claim goes before jobs that only wait, and a firm one before other claims, but only for what its
 * guarantee gives it against other queues. */
static uint64_t spoken_for(const struct pool *pool, const struct slot *slot, const struct ticket *claimant,
                           const struct queue *owner)
{
    if (!owner || queue_contains(owner, pool->queue))
        return MAX(slot->kept, slot->promised);
    return claimant->claim_is_firm ? slot->promised_firmly : slot->promised;
}

/* A claimant ahead of this one takes the first device to come free, which might be one that this one needs.
 */
static bool may_claim_particular_devices(const struct scheduler *scheduler, const struct ticket *claimant)
{
    const struct ticket *first = scheduler->claimants;

    return !first || first == claimant || (!first->claim_is_firm && claimant->claim_is_firm);
}

/* How much more of the device the claimant needs than it will have once the leaving jobs have gone. */
static uint64_t share_lacking(const struct scheduler *scheduler, const struct ticket *claimant,
                              const struct device *device)
{
    uint64_t taken = request_share(&claimant->job->request, scheduler->machine, device->resource);

    VECTOR_FOREACH(const struct holding, holding, &device->holdings) {
        const struct ticket *holder = running_ticket(scheduler, holding->job_id);

        taken += holder && is_going(scheduler, holder) ? 0 : holding->share;
    }
    return minus(taken, WHOLE_DEVICE);
}

static struct narrowing devices_of(const struct shortfall *shortfall)
{
    return shortfall->pin ? (struct narrowing){&shortfall->pin, 1, .wanted = 1} : shortfall->matches;
}

static bool could_serve(const struct scheduler *scheduler, const struct ticket *claimant,
                        const struct shortfall *shortfall, const struct device *device)
{
    return selection_availability(scheduler, claimant->job, device) != DEVICE_UNAVAILABLE &&
           (shortfall->pin || !strings_contain(&claimant->job->request.pins, device->id));
}

static bool add_device_shortfall(const struct scheduler *scheduler, const struct ticket *claimant,
                                 struct shortfall shortfall, struct buffer *shortfalls)
{
    struct narrowing devices = devices_of(&shortfall);
    uint64_t n_possible = 0, n_ready = 0;

    NARROWING_FOREACH(device, &devices)
        if (could_serve(scheduler, claimant, &shortfall, *device)) {
            n_possible++;
            n_ready += share_lacking(scheduler, claimant, *device) == 0;
        }
    shortfall.owner = guarantee_covering(scheduler, claimant, shortfall.resource);
    shortfall.missing = minus(devices.wanted, n_ready);
    if (shortfall.missing > 0)
        buffer_append(shortfalls, &shortfall, sizeof shortfall);
    return n_possible >= devices.wanted && may_claim_particular_devices(scheduler, claimant) &&
           (shortfall.owner || claimant->state == TICKET_CLAIMING);
}

static bool find_device_shortfalls(struct scheduler *scheduler, const struct ticket *claimant,
                                   struct buffer *shortfalls)
{
    const struct request *request = &claimant->job->request;

    STRINGS_FOREACH(id, &request->pins) {
        const struct device *pin = machine_device(scheduler->machine, id);

        if (!pin || !add_device_shortfall(
                        scheduler, claimant,
                        (struct shortfall){&scheduler->root->maximum, pin->resource, .pin = pin}, shortfalls))
            return false;
    }
    VECTOR_FOREACH(const struct demand, need, &request->demands) {
        struct shortfall shortfall = {&scheduler->root->maximum, need->resource};
        struct narrowing matches;

        if (!selection_narrow(scheduler, claimant->job, request, *need, &matches))
            continue;
        shortfall.matches = matches;
        if (!add_device_shortfall(scheduler, claimant, shortfall, shortfalls))
            return false;
    }
    return true;
}

/* False if it lacks something that it has no right to. What it has a right to is listed even if none is
 * missing, since those who borrow that must also give a firm claim what no queue owns. */
static bool find_shortfalls(struct scheduler *scheduler, const struct ticket *claimant,
                            struct buffer *shortfalls)
{
    NEEDS_FOREACH(need, &claimant->job->request.demands) {
        const struct queue *owner =
            need.resource == JOB_SLOT ? NULL : guarantee_covering(scheduler, claimant, need.resource);

        for (struct pool *pool = &claimant->account->pool; pool; pool = pool->wider) {
            const struct slot *slot = pool_slot(scheduler, pool, need.resource);
            bool is_shared = pool->kind == POOL_MAXIMUM || pool->kind == POOL_MACHINE;
            /* A new claim does not pass a job of its own queue that is waiting for room in the guarantee. */
            if (!pool_limits_job(scheduler, pool, claimant->job, need.resource) &&
                (slot->kept == 0 || claimant->state == TICKET_CLAIMING))
                continue;

            uint64_t wanted = slot->used + spoken_for(pool, slot, claimant, owner) + need.amount;
            struct shortfall shortfall = {
                pool, need.resource, .owner = owner,
                .missing = minus(minus(wanted, *freed(scheduler, pool, need.resource)), slot->limit)};
            if (shortfall.missing > 0 && (!is_shared || (!owner && !claimant->claim_is_firm)))
                return false;
            if (shortfall.missing > 0 || (owner && pool->kind == POOL_MACHINE))
                buffer_append(shortfalls, &shortfall, sizeof shortfall);
        }
    }
    return find_device_shortfalls(scheduler, claimant, shortfalls);
}

/* What firm claimants below a parent are about to hold. */
static uint64_t arriving_below(const struct scheduler *scheduler, const struct queue *queue, size_t resource)
{
    uint64_t amount = 0;

    for (const struct ticket *ticket = scheduler->claimants; ticket && ticket->claim_is_firm;
         ticket = ticket->next)
        if (queue_contains(queue, ticket->account->queue->parent))
            amount += request_amount(&ticket->job->request, resource);
    return amount;
}

/* Its queue, and each above that up to where it meets the owner's line, holds more than its guarantee. */
static bool is_borrowing(const struct scheduler *scheduler, const struct ticket *ticket,
                         const struct shortfall *shortfall)
{
    if (!shortfall->owner || queue_contains(shortfall->owner, ticket->account->queue) ||
        request_amount(&(struct request){ticket->demands}, shortfall->resource) == 0)
        return false;

    for (struct queue *queue = ticket->account->queue; !queue_contains(queue, shortfall->owner);
         queue = queue->parent) {
        const struct slot *slot = &queue->guarantee.slots[shortfall->resource];

        if (slot->used + arriving_below(scheduler, queue, shortfall->resource) <=
            slot->limit + *freed(scheduler, &queue->guarantee, shortfall->resource))
            return false;
    }
    return true;
}

static bool lacks_something_unowned(const struct buffer *shortfalls)
{
    VECTOR_FOREACH(const struct shortfall, shortfall, shortfalls)
        if (!shortfall->owner)
            return true;
    return false;
}

/* Youngest first, each taken as gone, so that a queue offers no more jobs than take it past its guarantee. */
static void list_borrowers(const struct scheduler *scheduler, const struct buffer *shortfalls,
                           struct buffer *borrowers)
{
    bool any_will_do = lacks_something_unowned(shortfalls);

    for (struct ticket *ticket = scheduler->running ? scheduler->running->prev : NULL; ticket;
         ticket = ticket == scheduler->running ? NULL : ticket->prev) {
        if (is_going(scheduler, ticket) || ticket->job->no_borrow)
            continue;
        VECTOR_FOREACH(const struct shortfall, shortfall, shortfalls)
            if ((shortfall->missing > 0 || any_will_do) && is_borrowing(scheduler, ticket, shortfall)) {
                take_as_gone(scheduler, ticket);
                if (can_preempt(scheduler, ticket))
                    buffer_append(borrowers, &ticket, sizeof(struct ticket *));
                break;
            }
    }
}

/* Appends a shortfall for each borrower that must go, youngest first, for the claimant to have the device.
 * Returns false if that would not be enough. */
static bool clear_device(const struct scheduler *scheduler, const struct ticket *claimant,
                         const struct device *device, const struct buffer *borrowers, struct buffer *holders)
{
    uint64_t lacking = share_lacking(scheduler, claimant, device);

    VECTOR_FOREACH(struct ticket *const, borrower, borrowers) {
        uint64_t share = lacking > 0 ? device_share_of(device, (*borrower)->job->id) : 0;

        if (share > 0)
            buffer_append(holders,
                          &(struct shortfall){&scheduler->root->maximum, device->resource,
                                              (*borrower)->job->id, .missing = 1},
                          sizeof(struct shortfall));
        lacking = minus(lacking, share);
    }
    return lacking == 0;
}

/* Of equals, the one whose first victim is the youngest. */
static bool costs_less(const struct buffer *holders, const struct buffer *others)
{
    return holders->size != others->size
        ? holders
              ->size<others->size : ((const struct shortfall *)(void *)holders->data)->holder>(
                  (const struct shortfall *)(void *)others->data)
              ->holder;
}

/* Turns a lack of particular devices into the jobs that hold those which are the cheapest to clear. */
static bool name_holders(const struct scheduler *scheduler, const struct ticket *claimant,
                         const struct shortfall *shortfall, const struct buffer *borrowers,
                         struct buffer *named)
{
    struct narrowing devices = devices_of(shortfall);
    auto_buffer struct buffer cleared = {0};

    for (uint64_t i = 0; i < shortfall->missing; i++) {
        auto_buffer struct buffer best = {0};
        const struct device *best_device = NULL;

        NARROWING_FOREACH(device, &devices) {
            auto_buffer struct buffer holders = {0};

            if (could_serve(scheduler, claimant, shortfall, *device) &&
                !strings_contain(&cleared, (*device)->id) &&
                clear_device(scheduler, claimant, *device, borrowers, &holders) && holders.size > 0 &&
                (!best_device || costs_less(&holders, &best))) {
                best_device = *device;
                buffer_assign(&best, holders.data, holders.size);
            }
        }
        if (!best_device)
            return false;
        strings_add(&cleared, best_device->id);
        buffer_append(named, best.data, best.size);
    }
    return true;
}

static bool name_all_holders(const struct scheduler *scheduler, const struct ticket *claimant,
                             const struct buffer *borrowers, struct buffer *shortfalls)
{
    auto_buffer struct buffer named = {0};

    VECTOR_FOREACH(const struct shortfall, shortfall, shortfalls)
        if (!devices_of(shortfall).devices)
            buffer_append(&named, shortfall, sizeof *shortfall);
        else if (!name_holders(scheduler, claimant, shortfall, borrowers, &named))
            return false;
    buffer_assign(shortfalls, named.data, named.size);
    return true;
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
        if (!*candidate)
            continue;

        VECTOR_FOREACH(const struct shortfall, shortfall, shortfalls)
            if (shortfall->missing > 0)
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

static bool lacks_nothing(const struct buffer *shortfalls)
{
    VECTOR_FOREACH(const struct shortfall, shortfall, shortfalls)
        if (shortfall->missing > 0)
            return false;
    return true;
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
    if (claimant->absent || (claimant->job->no_borrow && !claimant->claim_is_firm) ||
        !find_shortfalls(scheduler, claimant, &shortfalls))
        return false;
    if (lacks_nothing(&shortfalls))
        return true;
    /* Jobs that each own one resource and borrow another could otherwise preempt each other in a ring. */
    if (claimant->job->preemptions > 0 && guarantee_leaves_uncovered(scheduler, claimant))
        return false;

    list_borrowers(scheduler, &shortfalls, &borrowers);
    if (!name_all_holders(scheduler, claimant, &borrowers, &shortfalls))
        return false;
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
