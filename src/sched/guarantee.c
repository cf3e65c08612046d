/* Which jobs are within a guarantee, and so go before all that borrow. */
#include "sched/state.h"

#include <sys/param.h>

/* What the jobs of `leaf` may still have of a guarantee: its own or an ancestor's. */
static uint64_t headroom(const struct scheduler *scheduler, struct queue *queue, struct queue *leaf,
                         size_t resource)
{
    const struct slot *slot = pool_slot(scheduler, &queue->guarantee, resource);

    return minus(slot->limit,
                 slot->used + slot->claimed + pool_slot(scheduler, &leaf->guarantee, resource)->awaited);
}

static bool covers(const struct scheduler *scheduler, struct queue *queue, const struct ticket *ticket,
                   size_t resource)
{
    bool names_it = false;

    VECTOR_FOREACH(const struct demand, need, &ticket->job->request.demands) {
        if (!queue->guarantee.slots[need->resource].is_named)
            continue;
        if (need->amount > headroom(scheduler, queue, ticket->account->queue, need->resource))
            return false;
        names_it |= resource == JOB_SLOT || resource == need->resource;
    }
    return names_it;
}

struct queue *guarantee_covering(const struct scheduler *scheduler, const struct ticket *ticket,
                                 size_t resource)
{
    for (struct queue *queue = ticket->account->queue; queue->parent; queue = queue->parent)
        if (covers(scheduler, queue, ticket, resource))
            return queue;
    return NULL;
}

bool guarantee_leaves_uncovered(const struct scheduler *scheduler, const struct ticket *ticket)
{
    VECTOR_FOREACH(const struct demand, need, &ticket->job->request.demands)
        if (scheduler->is_guaranteed[need->resource] &&
            !guarantee_covering(scheduler, ticket, need->resource))
            return true;
    return false;
}

bool guarantee_is_firm(const struct scheduler *scheduler, const struct ticket *ticket)
{
    struct queue *leaf = ticket->account->queue;

    VECTOR_FOREACH(const struct demand, need, &ticket->job->request.demands)
        if (scheduler->is_guaranteed[need->resource] &&
            need->amount > headroom(scheduler, leaf, leaf, need->resource))
            return false;
    return true;
}

bool guarantee_crowds_out(const struct scheduler *scheduler, const struct ticket *ticket)
{
    VECTOR_FOREACH(const struct demand, need, &ticket->job->request.demands) {
        uint64_t wanted = need->amount;

        for (const struct queue *queue = ticket->account->queue; queue->parent; queue = queue->parent) {
            const struct slot *owned = &queue->guarantee.slots[need->resource];

            wanted +=
                queue->parent->guarantee.slots[need->resource].protected - MIN(owned->used, owned->limit);
            if (wanted > queue->parent->maximum.slots[need->resource].limit)
                return true;
        }
    }
    return false;
}

bool guarantee_has_room(const struct scheduler *scheduler, struct queue *queue, struct queue *inner)
{
    bool has_room = false;

    for (size_t i = 0; i < scheduler->n_resources; i++)
        if (queue->guarantee.slots[i].is_named) {
            uint64_t room = headroom(scheduler, queue, inner, i);

            if (room < inner->maximum.slots[i].least)
                return false;
            has_room |= room > 0;
        }
    return has_room;
}

bool guarantee_could_cover_any(const struct scheduler *scheduler, struct queue *leaf)
{
    for (struct queue *queue = leaf; queue->parent; queue = queue->parent)
        if (guarantee_has_room(scheduler, queue, leaf))
            return true;
    return false;
}

void guarantee_claim(const struct scheduler *scheduler, const struct ticket *ticket)
{
    VECTOR_FOREACH(const struct demand, need, &ticket->job->request.demands)
        for (struct queue *queue = ticket->account->queue; queue->parent; queue = queue->parent)
            pool_slot(scheduler, &queue->guarantee, need->resource)->claimed += need->amount;
}

/* Only if its own queue's jobs are all that stands in its way. Otherwise holding them back would idle the
 * guarantee and bring its start no nearer. */
static bool holds_back_later_jobs(const struct scheduler *scheduler, const struct ticket *ticket)
{

    VECTOR_FOREACH(const struct demand, need, &ticket->job->request.demands) {
        const struct slot *owned = &ticket->account->queue->guarantee.slots[need->resource];

        if (need->amount > owned->limit &&
            need->amount > scheduler->supply[need->resource].free + owned->used)
            return false;
    }
    return true;
}

/* Its own queue's guarantee is open to later jobs that fit beside it. Those above are not, or their jobs
 * could fill a maximum in between for ever. */
static void claim_for_senior(const struct scheduler *scheduler, const struct ticket *ticket)
{
    struct queue *leaf = ticket->account->queue;

    VECTOR_FOREACH(const struct demand, need, &ticket->job->request.demands)
        for (struct queue *queue = leaf; queue->parent; queue = queue->parent) {
            struct slot *slot = pool_slot(scheduler, &queue->guarantee, need->resource);

            slot->claimed += queue == leaf ? need->amount : slot->limit;
        }
}

void guarantee_await(const struct scheduler *scheduler, const struct ticket *ticket)
{
    if (ticket->is_senior && !guarantee_crowds_out(scheduler, ticket)) {
        claim_for_senior(scheduler, ticket);
    } else if (holds_back_later_jobs(scheduler, ticket)) {
        stall_note_awaited(ticket);
        VECTOR_FOREACH(const struct demand, need, &ticket->job->request.demands)
            pool_slot(scheduler, &ticket->account->queue->guarantee, need->resource)->awaited += need->amount;
    }
}
