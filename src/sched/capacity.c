/* Turns the policy's shares into whole amounts of what the machine has, one resource at a time. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "sched/state.h"

#include <sys/param.h>

/* Wide enough for any amount times any share. */
__extension__ typedef unsigned __int128 wide;

/* One child's part in a division. */
struct part {
    struct queue *queue;
    uint64_t most;
    size_t position; /* in the config, which settles ties */
    struct share share;
    uint64_t amount;
    wide remainder;
};

static int compare_remainders(const void *a, const void *b)
{
    const struct part *left = a, *right = b;

    if (left->remainder != right->remainder)
        return left->remainder > right->remainder ? -1 : 1;
    return left->position < right->position ? -1 : 1;
}

/* Gives each part of one kind its value times `whole`, over `scale`, and the units that rounding down leaves
 * to the largest fractions. Returns how much that came to. */
static uint64_t apportion(struct part *parts, size_t n_parts, enum share_kind kind, uint64_t whole,
                          wide scale)
{
    wide exact_sum = 0;
    uint64_t given = 0;

    for (struct part *part = parts; part < parts + n_parts; part++) {
        wide exact = part->share.kind == kind ? (wide)part->share.value * whole : 0;

        part->amount += (uint64_t)(exact / scale);
        part->remainder = exact % scale;
        given += (uint64_t)(exact / scale);
        exact_sum += exact;
    }

    qsort(parts, n_parts, sizeof *parts, compare_remainders);
    for (struct part *part = parts; part < parts + n_parts && part->remainder && given < exact_sum / scale;
         part++)
        if (part->amount < part->most) {
            part->amount++;
            given++;
        }
    return given;
}

static void divide(struct part *parts, size_t n_parts, uint64_t whole)
{
    wide sums[SHARE_WEIGHT + 1] = {0};

    for (struct part *part = parts; part < parts + n_parts; part++) {
        part->amount = 0;
        sums[part->share.kind] += part->share.value;
    }

    bool is_short = sums[SHARE_ABSOLUTE] > whole,
         percent_is_all = sums[SHARE_PERCENT] + PERCENT_TOLERANCE >= WHOLE_PERCENT;
    whole -=
        apportion(parts, n_parts, SHARE_ABSOLUTE, is_short ? whole : 1, is_short ? sums[SHARE_ABSOLUTE] : 1);
    whole -=
        apportion(parts, n_parts, SHARE_PERCENT, whole, percent_is_all ? sums[SHARE_PERCENT] : WHOLE_PERCENT);
    apportion(parts, n_parts, SHARE_WEIGHT, whole, sums[SHARE_WEIGHT] ?: 1);

    for (struct part *part = parts; part < parts + n_parts; part++)
        part->amount = MIN(part->amount, part->most);
}

/* In whole units, as guarantees are too, though jobs may take parts of one. */
static uint64_t size_limit(struct share share, uint64_t whole, uint64_t unit, bool rounds_up)
{
    if (share.kind == SHARE_PERCENT)
        return unit * (uint64_t)(((wide)share.value * (whole / unit) + (rounds_up ? WHOLE_PERCENT - 1 : 0)) /
                                 WHOLE_PERCENT);
    return share.kind == SHARE_ABSOLUTE ? share.value * unit : NO_LIMIT;
}

static void size_children(struct scheduler *scheduler, const struct queue *parent, size_t resource)
{
    const char *name = scheduler->machine->resources[resource].name;
    uint64_t ceiling = parent->maximum.slots[resource].nominal,
             unit = scheduler->machine->resources[resource].unit;
    auto_free struct part *parts = must_calloc(parent->n_children, sizeof *parts);

    for (size_t i = 0; i < parent->n_children; i++) {
        struct queue *child = parent->children[i];
        struct slot *maximum = &child->maximum.slots[resource];

        maximum->nominal =
            MIN(size_limit(shares_of(&child->spec->maximum, name), ceiling, unit, false), ceiling);
        /* A limit that is only its parent's is left to the parent, so that the right one gets the blame. */
        maximum->limit = maximum->nominal < ceiling ? maximum->nominal : NO_LIMIT;
        child->guarantee.slots[resource].is_named = queue_spec_guarantees(child->spec, name);
        parts[i] = (struct part){child, maximum->nominal / unit, child->spec->position,
                                 shares_of(&child->spec->capacity, name)};
    }

    divide(parts, parent->n_children, parent->guarantee.slots[resource].nominal / unit);
    for (size_t i = 0; i < parent->n_children; i++) {
        parts[i].queue->guarantee.slots[resource].nominal = parts[i].amount * unit;
        scheduler->is_guaranteed[resource] |= parts[i].queue->guarantee.slots[resource].is_named;
    }
    divide(parts, parent->n_children, parent->guarantee.slots[resource].limit / unit);
    parent->guarantee.slots[resource].protected = 0;
    for (size_t i = 0; i < parent->n_children; i++) {
        struct slot *owned = &parts[i].queue->guarantee.slots[resource];

        owned->limit = parts[i].amount * unit;
        parent->guarantee.slots[resource].protected += MIN(owned->used, owned->limit);
    }
}

static void grow_pool(struct pool *pool, size_t n_slots, uint64_t job_limit)
{
    pool->slots = must(reallocarray(pool->slots, n_slots, sizeof *pool->slots));
    memset(pool->slots + pool->n_slots, 0, (n_slots - pool->n_slots) * sizeof *pool->slots);
    pool->n_slots = n_slots;
    pool->jobs.limit = pool->jobs.nominal = job_limit;
}

void capacity_size_account(const struct scheduler *scheduler, struct account *account)
{
    const struct queue_spec *source = account->queue->spec;

    grow_pool(&account->pool, scheduler->n_resources, source->rules.user_max_running);
    while (source->parent && !source->user_limit.line)
        source = source->parent;

    for (size_t i = 0; i < scheduler->n_resources; i++) {
        const struct slot *owned = &account->queue->guarantee.slots[i];
        struct share share = shares_of(&source->user_limit, scheduler->machine->resources[i].name);
        struct slot *slot = &account->pool.slots[i];

        slot->nominal = size_limit(share, owned->nominal, scheduler->machine->resources[i].unit, true);
        /* A share of nothing would shut every user out of a queue that only borrows. */
        if (share.kind == SHARE_PERCENT && share.value > 0 && owned->nominal == 0)
            slot->nominal = NO_LIMIT;
        slot->limit = slot->nominal;
    }
}

void capacity_resize(struct scheduler *scheduler)
{
    SCHEDULER_FOREACH_QUEUE(queue, scheduler) {
        grow_pool(&(*queue)->guarantee, scheduler->n_resources, NO_LIMIT);
        grow_pool(&(*queue)->maximum, scheduler->n_resources, (*queue)->spec->max_running);
    }

    for (size_t i = 0; i < scheduler->n_resources; i++) {
        struct slot *owned = &scheduler->root->guarantee.slots[i],
                    *machine = &scheduler->root->maximum.slots[i];

        owned->nominal = machine->nominal = scheduler->supply[i].total;
        owned->limit = machine->limit = scheduler->supply[i].in_service;
        SCHEDULER_FOREACH_QUEUE(queue, scheduler)
            if ((*queue)->n_children > 0)
                size_children(scheduler, *queue, i);
    }

    SCHEDULER_FOREACH_QUEUE(queue, scheduler) {
        for (struct account *account = (*queue)->accounts; account; account = account->hh.next)
            capacity_size_account(scheduler, account);
        tree_rerank(scheduler, *queue);
    }
}

void capacity_refresh(struct scheduler *scheduler)
{
    struct supply *supply = scheduler->supply;
    bool changed = scheduler->n_resources != scheduler->machine->n_resources;

    scheduler->n_resources = scheduler->machine->n_resources;
    machine_supply(scheduler->machine, supply);
    selections_refresh(scheduler);
    for (size_t i = 0; !changed && i < scheduler->n_resources; i++)
        changed = supply[i].total != scheduler->root->maximum.slots[i].nominal ||
                  supply[i].in_service != scheduler->root->maximum.slots[i].limit;
    if (changed)
        capacity_resize(scheduler);

    /* The ledger knows best what is free: a job's device may be out of service, or not yet given back. */
    for (size_t i = 0; i < scheduler->n_resources; i++)
        scheduler->root->maximum.slots[i].used = supply[i].in_service - supply[i].free;
}
