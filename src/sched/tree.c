/* The queues and their users: what each holds, and which of its siblings is the most deserving. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "sched/state.h"

#include <math.h>
#include <sys/param.h>

/* The weight of a queue with no guarantee: it borrows first while it holds nothing, and last after that. */
#define TOKEN_GUARANTEE 1e-9

/* Jobs up to this long all count as quick. */
#define QUICK_RUN_USEC (3600.0 * USEC_PER_SEC)
#define RUNS_AVERAGED 20

static struct queue *add_queue(struct scheduler *scheduler, struct queue *parent,
                               const struct queue_spec *spec)
{
    struct queue *queue = must_calloc(1, sizeof *queue);

    *queue = (struct queue){.spec = spec, .parent = parent, .oldest = UINT64_MAX};
    queue->guarantee = (struct pool){POOL_GUARANTEE, queue, &queue->maximum};
    queue->maximum =
        (struct pool){parent ? POOL_MAXIMUM : POOL_MACHINE, queue, parent ? &parent->maximum : NULL};
    buffer_append(&scheduler->queues, &queue, sizeof(struct queue *));
    if (parent) {
        parent->children =
            must(reallocarray(parent->children, parent->n_children + 1, sizeof(struct queue *)));
        parent->settled = must(reallocarray(parent->settled, parent->n_children + 1, sizeof(bool)));
        parent->settled[parent->n_children] = false;
        parent->children[parent->n_children++] = queue;
    }
    return queue;
}

struct scheduler *scheduler_new(const struct policy *policy, const struct machine *machine)
{
    struct scheduler *scheduler = must_calloc(1, sizeof *scheduler);
    struct queue *last = NULL;

    *scheduler = (struct scheduler){policy, machine};
    POLICY_FOREACH_QUEUE(spec, policy) {
        while (last && last->spec != (*spec)->parent)
            last = last->parent;
        last = add_queue(scheduler, last, *spec);
        scheduler->root = scheduler->root ?: last;
        if (last->parent && !last->spec->has_children)
            HASH_ADD_KEYPTR(hh, scheduler->leaves, queue_spec_label(last->spec),
                            strlen(queue_spec_label(last->spec)), last);
    }
    capacity_refresh(scheduler);
    return scheduler;
}

void scheduler_free(struct scheduler *scheduler)
{
    if (!scheduler)
        return;

    HASH_CLEAR(hh, scheduler->leaves);
    SCHEDULER_FOREACH_QUEUE(item, scheduler) {
        struct queue *queue = *item;
        struct account *account = queue->accounts;

        HASH_CLEAR(hh, queue->accounts);
        for (struct account *next; account; account = next) {
            next = account->hh.next;
            free(account->pool.slots);
            free(account);
        }
        free(queue->guarantee.slots);
        free(queue->maximum.slots);
        free(queue->children);
        free(queue->settled);
        free(queue->line.places);
        queue_spec_free(queue->own_spec);
        free(queue);
    }
    selections_clear(scheduler);
    images_forget_unwanted(scheduler);
    buffer_clear(&scheduler->queues);
    buffer_clear(&scheduler->seniors);
    buffer_clear(&scheduler->kept_devices);
    free(scheduler);
}

static struct queue *find_leaf(const struct scheduler *scheduler, const char *label)
{
    struct queue *queue;

    HASH_FIND_STR(scheduler->leaves, label, queue);
    return queue;
}

static struct queue *add_draining_queue(struct scheduler *scheduler, const char *label)
{
    bool is_taken = false;

    /* By a queue that has gained children since these jobs joined it. */
    POLICY_FOREACH_QUEUE(spec, scheduler->policy)
        is_taken |= strcmp(queue_spec_label(*spec), label) == 0;

    auto_free char *name = must_format("%s%s", label, is_taken ? " (former)" : "");
    struct queue_spec *spec = queue_spec_new((struct queue_spec *)scheduler->root->spec, name);
    struct queue *queue = add_queue(scheduler, scheduler->root, spec);

    queue->own_spec = spec;
    HASH_ADD_KEYPTR(hh, scheduler->leaves, queue_spec_label(spec), strlen(label), queue);
    capacity_resize(scheduler);
    return queue;
}

struct account *tree_account(struct scheduler *scheduler, const char *label, uid_t uid)
{
    struct queue *queue = find_leaf(scheduler, label) ?: add_draining_queue(scheduler, label);
    struct account *account;

    HASH_FIND(hh, queue->accounts, &uid, sizeof uid, account);
    if (!account) {
        account = must_calloc(1, sizeof *account);
        *account = (struct account){uid, queue, {POOL_USER, queue, &queue->guarantee}};
        capacity_size_account(scheduler, account);
        HASH_ADD(hh, queue->accounts, uid, sizeof uid, account);
    }
    return account;
}

bool queue_contains(const struct queue *queue, const struct queue *inner)
{
    while (inner && inner != queue)
        inner = inner->parent;
    return inner != NULL;
}

bool pool_contains(const struct pool *pool, const struct ticket *ticket)
{
    return pool->kind == POOL_USER ? pool == &ticket->account->pool
                                   : queue_contains(pool->queue, ticket->account->queue);
}

static double dominant_share(const struct scheduler *scheduler, const struct pool *pool, bool of_limit)
{
    double dominant = 0;

    for (size_t i = 0; i < scheduler->n_resources; i++)
        if (scheduler->supply[i].total > 0)
            dominant = fmax(dominant, (double)(of_limit ? pool->slots[i].limit : pool->slots[i].used) /
                                          (double)scheduler->supply[i].total);
    return dominant;
}

/* A moving average of the dominant share, which has stood still since the usage was last brought up
 * to date. */
static double recent_share(const struct scheduler *scheduler, const struct account *account,
                           uint64_t now_usec)
{
    double present = dominant_share(scheduler, &account->pool, false);
    double half_lives = (double)usec_between(account->usage.as_of_usec, now_usec) /
                        (double)account->queue->spec->rules.half_life_usec;

    return account->usage.recent - (present - account->usage.recent) * expm1(-M_LN2 * half_lives);
}

double account_fair_key(const struct scheduler *scheduler, const struct account *account)
{
    return dominant_share(scheduler, &account->pool, false) +
           recent_share(scheduler, account, scheduler->now_usec);
}

static bool goes_before(const struct queue *a, const struct queue *b)
{
    if (a->oldest == UINT64_MAX || b->oldest == UINT64_MAX || a->share == b->share)
        return a->oldest < b->oldest;
    return a->share < b->share;
}

size_t queue_rank(const struct queue *queue)
{
    size_t rank = 0;

    while (queue->parent->children[rank] != queue)
        rank++;
    return rank;
}

/* Its siblings are in order. Only a few of them are looked at, since each look is a cache miss. */
static void move_into_order(struct queue *queue)
{
    struct queue **siblings = queue->parent->children;
    bool *settled = queue->parent->settled;
    size_t from = queue_rank(queue), low = 0, high = queue->parent->n_children - 1;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (goes_before(siblings[middle + (middle >= from)], queue))
            low = middle + 1;
        else
            high = middle;
    }

    size_t first = low < from ? low : from + 1, to = low < from ? low + 1 : from,
           count = MAX(low, from) - MIN(low, from);
    memmove(siblings + to, siblings + first, count * sizeof(struct queue *));
    memmove(settled + to, settled + first, count * sizeof(bool));
    settled[low] = false;
    siblings[low] = queue;
}

void tree_note_run(const struct ticket *ticket, uint64_t now_usec)
{
    double ran_usec = (double)usec_between(ticket->started_usec, now_usec);

    for (struct queue *queue = ticket->account->queue; queue; queue = queue->parent)
        queue->typical_run_usec += (ran_usec - queue->typical_run_usec) / RUNS_AVERAGED;
}

/* What is lent to long jobs is gone for days, while short ones pile up behind them. The square root keeps the
 * handicap mild: a queue of day-long jobs still borrows a fifth of what it otherwise would. */
static double slowness(const struct queue *queue)
{
    return sqrt(fmax(queue->typical_run_usec / QUICK_RUN_USEC, 1));
}

void tree_rerank(const struct scheduler *scheduler, struct queue *queue)
{
    queue->is_stalled = false;
    for (; queue->parent; queue = queue->parent) {
        queue->share = slowness(queue) * dominant_share(scheduler, &queue->guarantee, false) /
                       fmax(dominant_share(scheduler, &queue->guarantee, true), TOKEN_GUARANTEE);
        queue->oldest = line_first(&queue->line) ? line_first(&queue->line)->first_rank : UINT64_MAX;
        for (size_t i = 0; i < queue->n_children && queue->children[i]->oldest != UINT64_MAX; i++)
            queue->oldest = MIN(queue->oldest, queue->children[i]->oldest);
        move_into_order(queue);
    }
}

void tree_charge(struct scheduler *scheduler, const struct ticket *ticket, bool adds, uint64_t now_usec)
{
    struct account *account = ticket->account;
    struct queue *leaf = account->queue;

    if (leaf->spec->rules.order == ORDER_FAIR)
        account->usage = (struct usage){recent_share(scheduler, account, now_usec), now_usec};

    NEEDS_FOREACH(need, &ticket->demands) {
        uint64_t change = adds ? need.amount : -need.amount;

        pool_slot(scheduler, &account->pool, need.resource)->used += change;
        for (struct queue *queue = leaf; queue; queue = queue->parent) {
            struct slot *owned = pool_slot(scheduler, &queue->guarantee, need.resource);

            if (queue->parent)
                pool_slot(scheduler, &queue->parent->guarantee, need.resource)->protected +=
                    MIN(owned->used + change, owned->limit) - MIN(owned->used, owned->limit);
            owned->used += change;
            pool_slot(scheduler, &queue->maximum, need.resource)->used += change;
        }
    }
    tree_rerank(scheduler, leaf);
}

static struct account *fair_account(struct scheduler *scheduler, const char *label, uid_t uid)
{
    const struct queue *queue = find_leaf(scheduler, label);

    return queue && queue->spec->rules.order == ORDER_FAIR ? tree_account(scheduler, label, uid) : NULL;
}

bool scheduler_get_usage(struct scheduler *scheduler, const char *queue, uid_t uid, struct usage *ret_usage)
{
    const struct account *account = fair_account(scheduler, queue, uid);

    if (account)
        *ret_usage = account->usage;
    return account != NULL;
}

void scheduler_set_usage(struct scheduler *scheduler, const char *queue, uid_t uid, struct usage usage)
{
    struct account *account = fair_account(scheduler, queue, uid);

    if (account)
        account->usage = usage;
}

void scheduler_visit_queues(struct scheduler *scheduler, queue_visitor *visit, void *userdata)
{
    capacity_refresh(scheduler);
    SCHEDULER_FOREACH_QUEUE(item, scheduler) {
        const struct queue *queue = *item;
        struct queue_status status = {queue->spec, queue->own_spec != NULL, queue->n_waiting,
                                      queue->maximum.jobs.used};

        for (size_t i = 0; i < scheduler->n_resources; i++) {
            status.guarantee[i] = queue->guarantee.slots[i].limit;
            status.maximum[i] = queue->maximum.slots[i].nominal;
            status.used[i] = queue->guarantee.slots[i].used;
        }
        if (!status.draining || status.n_waiting > 0 || status.n_running > 0)
            visit(&status, userdata);
    }
}
