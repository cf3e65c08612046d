/* The waiting jobs of each queue, grouped so that a pass costs no more when more of them wait. */
#include "base/alloc.h"
#include "sched/state.h"

#include <sys/param.h>
#include <utlist.h>

static void make_key(const struct ticket *ticket, struct buffer *key)
{
    const struct job *job = ticket->job;
    const uint64_t likeness[] = {(uintptr_t)ticket->account, job->time_limit_usec,
                                 (uint64_t)job->priority,    job->no_borrow,
                                 job->request.demands.size,  job->request.pins.size};

    buffer_append(key, likeness, sizeof likeness);
    buffer_append(key, job->request.demands.data, job->request.demands.size);
    buffer_append(key, job->request.pins.data, job->request.pins.size);
    buffer_append(key, job->request.conditions.data, job->request.conditions.size);
}

/* By age, except that a task which waits again stands just before its array, and not behind all that has come
 * since. */
static uint64_t rank_of(const struct ticket *ticket)
{
    const uint64_t ranks_per_job = 1 << 24;
    const struct job *job = ticket->job;

    return job->array_id ? job->array_id * ranks_per_job - ranks_per_job + 1 +
                               (job->id - job->array_id) % (ranks_per_job - 1)
                         : job->id * ranks_per_job;
}

static struct place place_of(struct lane *lane)
{
    const struct ticket *first = lane->tickets;
    bool by_priority = first->account->queue->spec->rules.order == ORDER_PRIORITY;

    /* The keys are all 0 unless the order is fair. */
    return (struct place){by_priority ? first->job->priority : 0, &first->account->fair_key, rank_of(first),
                          lane};
}

static int compare_keys(double a, double b)
{
    return (a > b) - (a < b);
}

static int compare_accounts(const struct account *a, const struct account *b)
{
    return compare_keys(a->fair_key, b->fair_key);
}

/* Returns whether the users stand as they did, which is cheaper to learn than that their lanes do. */
static bool refresh_fair_keys(const struct scheduler *scheduler, struct queue *queue)
{
    double last_old_key = -1, last_key = -1;
    bool is_same = true;

    for (struct account *account = queue->accounts; account; account = account->hh.next)
        if (account->n_waiting > 0) {
            double key = account_fair_key(scheduler, account);
            int was = compare_keys(last_old_key, account->fair_key);

            is_same &= was <= 0 && was == compare_keys(last_key, key);
            last_old_key = account->fair_key;
            last_key = account->fair_key = key;
        }
    return is_same;
}

void lanes_sort(const struct scheduler *scheduler, struct queue *queue)
{
    /* Only the fair order changes by itself, with time. */
    if (queue->spec->rules.order != ORDER_FAIR || queue->sorted_in_pass == scheduler->pass)
        return;

    queue->sorted_in_pass = scheduler->pass;
    if (refresh_fair_keys(scheduler, queue))
        return;

    queue->is_stalled = false;
    HASH_SORT(queue->accounts, compare_accounts);
    line_sort(&queue->line);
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
    LINE_FOREACH(place, &queue->line)
        add_to_summary(scheduler, queue, place->lane->tickets->job);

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

    if (lane->tickets && rank_of(lane->tickets) < rank_of(ticket)) {
        /* A new job belongs at the back, and a preempted one near the front. */
        struct ticket *before =
            rank_of(lane->tickets->prev) < rank_of(ticket) ? lane->tickets->prev : lane->tickets;
        while (before->next && rank_of(before->next) < rank_of(ticket))
            before = before->next;
        DL_APPEND_ELEM(lane->tickets, before, ticket);
        return;
    }
    if (lane->tickets)
        line_remove(&queue->line, place_of(lane));
    DL_PREPEND(lane->tickets, ticket);
    line_insert(&queue->line, place_of(lane));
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
    if (was_first)
        line_remove(&queue->line, place_of(lane));
    DL_DELETE(lane->tickets, ticket);
    if (!was_first)
        return;

    if (lane->tickets) {
        line_insert(&queue->line, place_of(lane));
    } else {
        HASH_DEL(scheduler->lanes, lane);
        buffer_clear(&lane->key);
        free(lane);
        queue->summary_is_stale = true;
    }
    tree_rerank(scheduler, queue);
}
