/*
 * A queue is stalled when none of its waiting jobs is within its guarantee: that is full, or jobs that must
 * borrow have spoken for it. Under a backlog most queues are, and finding it out can take a scan, so it is
 * remembered until the queue changes. This only saves time, and alters no decision.
 */
#include "sched/state.h"

bool stall_is_local(const struct scheduler *scheduler, struct queue *parent)
{
    for (; parent->parent; parent = parent->parent)
        if (guarantee_has_room(scheduler, parent, parent))
            return false;
    return true;
}

static bool may_shut_out(const struct scheduler *scheduler)
{
    return scheduler->keeps_something && !scheduler->policy->preempts;
}

/* By what has gone before it in this pass: its own claimants and seniors, or any job that could shut its jobs
 * out, which then speak for nothing unless they could reclaim. */
static bool is_disturbed(const struct scheduler *scheduler, const struct queue *leaf)
{
    return leaf->jumped_in_pass == scheduler->pass || may_shut_out(scheduler);
}

static bool stall_holds(const struct scheduler *scheduler, struct queue *leaf)
{
    if (is_disturbed(scheduler, leaf))
        return false;
    /* With more free, more jobs speak for the guarantee, and never fewer. */
    for (size_t i = 0; i < STALL_RESOURCES_MAX && leaf->stall_free[i].amount; i++)
        if (scheduler->supply[leaf->stall_free[i].resource].free < leaf->stall_free[i].amount)
            return false;
    if (leaf->stall_rests_on_fair_order)
        lanes_sort(scheduler, leaf);
    return leaf->is_stalled;
}

size_t stall_skip(const struct scheduler *scheduler, struct queue *parent, size_t from)
{
    for (size_t i = from; i < parent->n_children && !may_shut_out(scheduler); from = ++i) {
        const bool *unsettled = memchr(parent->settled + i, false, parent->n_children - i);
        if (!unsettled)
            return parent->n_children;

        struct queue *child = parent->children[i = (size_t)(unsettled - parent->settled)];
        if (!queue_has_lanes(child) || !child->is_stalled || !stall_holds(scheduler, child))
            return i;
        parent->settled[i] = !child->stall_free[0].amount && !child->stall_rests_on_fair_order;
    }
    return from;
}

void stall_note_jump(const struct scheduler *scheduler, struct queue *leaf)
{
    leaf->jumped_in_pass = scheduler->pass;
    leaf->parent->settled[queue_rank(leaf)] = false;
}

void stall_assume(const struct scheduler *scheduler, struct queue *leaf)
{
    leaf->is_stalled = !is_disturbed(scheduler, leaf);
    leaf->stall_rests_on_fair_order = false;
    memset(leaf->stall_free, 0, sizeof leaf->stall_free);
}

static void rest_on_free(struct queue *leaf, struct demand need)
{
    for (struct demand *entry = leaf->stall_free; entry < leaf->stall_free + STALL_RESOURCES_MAX; entry++)
        if (entry->amount == 0 || entry->resource == need.resource) {
            if (need.amount > entry->amount)
                *entry = need;
            return;
        }
    leaf->is_stalled = false;
}

void stall_note_awaited(const struct ticket *ticket)
{
    struct queue *leaf = ticket->account->queue;
    if (!leaf->is_stalled)
        return;

    /* Recent use decays alike for all users, so only present use can change the fair order. */
    leaf->stall_rests_on_fair_order = leaf->spec->rules.order == ORDER_FAIR && leaf->maximum.jobs.used > 0;
    VECTOR_FOREACH(const struct demand, need, &ticket->job->request.demands) {
        const struct slot *owned = &leaf->guarantee.slots[need->resource];

        if (need->amount > owned->limit && need->amount > owned->used)
            rest_on_free(leaf, (struct demand){need->resource, need->amount - owned->used});
    }
}
