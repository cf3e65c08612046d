/* Which jobs are within a guarantee, and so go before all that borrow. */
#include "sched/state.h"

static uint64_t headroom(const struct scheduler *scheduler, struct queue *queue, size_t resource)
{
    const struct slot *slot = pool_slot(scheduler, &queue->guarantee, resource);

    return minus(slot->limit, slot->used + slot->claimed);
}

static bool covers(const struct scheduler *scheduler, struct queue *queue, const struct request *request,
                   size_t resource)
{
    bool names_it = false;

    VECTOR_FOREACH(const struct demand, need, &request->demands) {
        if (!queue->guarantee.slots[need->resource].is_named)
            continue;
        if (need->amount > headroom(scheduler, queue, need->resource))
            return false;
        names_it |= resource == JOB_SLOT || resource == need->resource;
    }
    return names_it;
}

struct queue *guarantee_covering(const struct scheduler *scheduler, const struct ticket *ticket,
                                 size_t resource)
{
    for (struct queue *queue = ticket->account->queue; queue->parent; queue = queue->parent)
        if (covers(scheduler, queue, &ticket->job->request, resource))
            return queue;
    return NULL;
}

bool guarantee_could_cover_any(const struct scheduler *scheduler, struct queue *leaf)
{
    for (struct queue *queue = leaf; queue->parent; queue = queue->parent) {
        bool has_room = false, lacks_room = false;

        for (size_t i = 0; i < scheduler->n_resources; i++)
            if (queue->guarantee.slots[i].is_named) {
                uint64_t room = headroom(scheduler, queue, i);

                has_room |= room > 0;
                lacks_room |= room < leaf->maximum.slots[i].least;
            }
        if (has_room && !lacks_room)
            return true;
    }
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
bool guarantee_awaited_by(const struct scheduler *scheduler, const struct ticket *ticket)
{
    VECTOR_FOREACH(const struct demand, need, &ticket->job->request.demands) {
        const struct slot *owned = &ticket->account->queue->guarantee.slots[need->resource];

        if (need->amount > owned->limit &&
            need->amount > scheduler->supply[need->resource].free + owned->used)
            return false;
    }
    return true;
}
