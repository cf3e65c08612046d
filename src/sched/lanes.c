/* The waiting jobs of each queue, grouped so that a pass costs no more when more of them wait. */
#include "base/alloc.h"
#include "sched/state.h"

#include <sys/param.h>
#include <utlist.h>

static void make_key(const struct ticket *ticket, struct buffer *key)
{
    const struct job *job = ticket->job;
    const uint64_t likeness[] = {(uintptr_t)ticket->account, job->time_limit_usec, (uint64_t)job->priority,
                                 job->no_borrow, job->request.demands.size};

    buffer_append(key, likeness, sizeof likeness);
    buffer_append(key, job->request.demands.data, job->request.demands.size);
    buffer_append(key, job->request.pins.data, job->request.pins.size);
}

static int compare_lanes(const struct lane *a, const struct lane *b)
{
    const struct ticket *left = a->tickets, *right = b->tickets;
    enum queue_order order = left->account->queue->spec->rules.order;

    if (order == ORDER_PRIORITY && left->job->priority != right->job->priority)
        return left->job->priority > right->job->priority ? -1 : 1;
    if (order == ORDER_FAIR && left->account->fair_key != right->account->fair_key)
        return left->account->fair_key < right->account->fair_key ? -1 : 1;
    return left->job->id < right->job->id ? -1 : 1;
}

void lanes_sort(const struct scheduler *scheduler, struct queue *queue)
{
    /* Only the fair order changes by itself, with time. */
    if (queue->spec->rules.order != ORDER_FAIR || queue->sorted_in_pass == scheduler->pass)
        return;

    queue->sorted_in_pass = scheduler->pass;
    for (struct account *account = queue->accounts; account; account = account->hh.next)
        if (account->n_waiting > 0)
            account->fair_key = account_fair_key(scheduler, account);
    DL_SORT(queue->lanes, compare_lanes);
}

/* Searches from the back, where new jobs belong. */
static void insert_lane(struct queue *queue, struct lane *lane)
{
    struct lane *before = queue->lanes ? queue->lanes->prev : NULL;

    while (before && compare_lanes(lane, before) < 0)
        before = before == queue->lanes ? NULL : before->prev;
    DL_APPEND_ELEM(queue->lanes, before, lane);
}

static void clear_summary(const struct scheduler *scheduler, struct queue *queue)
{
    queue->shortest_usec = USEC_NEVER;
    for (size_t i = 0; i < scheduler->n_resources; i++)
        queue->maximum.slots[i].least = NO_LIMIT;
}

static void add_to_summary(const struct scheduler *scheduler, struct queue *queue, const struct job *job)
{
    queue->shortest_usec = MIN(queue->shortest_usec, job->time_limit_usec ?: USEC_NEVER);
    for (size_t i = 0; i < scheduler->n_resources; i++)
        queue->maximum.slots[i].least = MIN(queue->maximum.slots[i].least, request_amount(&job->request, i));
}

void lanes_summarise(const struct scheduler *scheduler, struct queue *queue)
{
    if (!queue->summary_is_stale)
        return;

    queue->summary_is_stale = false;
    clear_summary(scheduler, queue);
    for (const struct lane *lane = queue->lanes; lane; lane = lane->next)
        add_to_summary(scheduler, queue, lane->tickets->job);

    for (size_t i = 0; i < queue->n_children && queue->children[i]->oldest != UINT64_MAX; i++) {
        const struct queue *child = queue->children[i];

        queue->shortest_usec = MIN(queue->shortest_usec, child->shortest_usec);
        for (size_t j = 0; j < scheduler->n_resources; j++)
            queue->maximum.slots[j].least = MIN(queue->maximum.slots[j].least, child->maximum.slots[j].least);
    }
    if (queue->parent)
        queue->parent->summary_is_stale = true;
}

static struct lane *new_lane(struct scheduler *scheduler, const struct ticket *ticket,
                             const struct buffer *key)
{
    struct lane *lane = must_calloc(1, sizeof *lane);

    buffer_append(&lane->key, key->data, key->size);
    HASH_ADD_KEYPTR(hh, scheduler->lanes, lane->key.data, lane->key.size, lane);
    for (struct queue *queue = ticket->account->queue; queue; queue = queue->parent) {
        if (!queue_has_lanes(queue))
            clear_summary(scheduler, queue);
        add_to_summary(scheduler, queue, ticket->job);
    }
    return lane;
}

void lanes_add(struct scheduler *scheduler, struct ticket *ticket)
{
    struct queue *queue = ticket->account->queue;
    auto_buffer struct buffer key = {0};
    struct lane *lane;

    make_key(ticket, &key);
    HASH_FIND(hh, scheduler->lanes, key.data, key.size, lane);
    ticket->lane = lane = lane ?: new_lane(scheduler, ticket, &key);
    scheduler->n_timed += ticket->job->time_limit_usec > 0;

    if (lane->tickets && lane->tickets->job->id < ticket->job->id) {
        /* A new job belongs at the back, and a preempted one near the front. */
        struct ticket *before =
            lane->tickets->prev->job->id < ticket->job->id ? lane->tickets->prev : lane->tickets;
        while (before->next && before->next->job->id < ticket->job->id)
            before = before->next;
        DL_APPEND_ELEM(lane->tickets, before, ticket);
        return;
    }
    if (lane->tickets)
        DL_DELETE(queue->lanes, lane);
    DL_PREPEND(lane->tickets, ticket);
    insert_lane(queue, lane);
    tree_rerank(scheduler, queue);
}

void lanes_remove(struct scheduler *scheduler, struct ticket *ticket)
{
    struct queue *queue = ticket->account->queue;
    struct lane *lane = ticket->lane;
    bool was_first = lane->tickets == ticket;

    ticket->lane = NULL;
    seniors_remove(scheduler, ticket);
    scheduler->n_timed -= ticket->job->time_limit_usec > 0;
    DL_DELETE(lane->tickets, ticket);
    if (!was_first)
        return;

    /* Its next job is younger, so the lane can only move back. */
    struct lane *after = lane->next;
    DL_DELETE(queue->lanes, lane);
    if (lane->tickets) {
        while (after && compare_lanes(after, lane) < 0)
            after = after->next;
        DL_PREPEND_ELEM(queue->lanes, after, lane);
    } else {
        HASH_DEL(scheduler->lanes, lane);
        buffer_clear(&lane->key);
        free(lane);
        queue->summary_is_stale = true;
    }
    tree_rerank(scheduler, queue);
}
