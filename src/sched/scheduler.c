/* A ticket's moves between states, and the lists that go with each. */
#include "sched/state.h"

#include <sys/param.h>
#include <utlist.h>

void decision_done(struct decision *decision)
{
    buffer_clear(&decision->devices);
    buffer_clear(&decision->victims);
}

static void count_waiting(struct scheduler *scheduler, struct ticket *ticket, int change)
{
    images_count_waiting(scheduler, &ticket->job->request, change);
    scheduler->n_conditional += ticket->job->request.conditions.size ? (uint64_t)change : 0;
    ticket->account->n_waiting += (uint64_t)change;
    for (struct queue *queue = ticket->account->queue; queue; queue = queue->parent)
        queue->n_waiting += (uint64_t)change;
}

static void set_end(struct scheduler *scheduler, struct ticket *ticket, uint64_t ends_usec)
{
    if (ticket->prev_ending)
        DL_DELETE2(scheduler->ending, ticket, prev_ending, next_ending);
    ticket->prev_ending = NULL;
    ticket->ends_usec = ends_usec;
    if (ends_usec == USEC_NEVER)
        return;

    struct ticket *before = scheduler->ending ? scheduler->ending->prev_ending : NULL;
    while (before && before->ends_usec > ends_usec)
        before = before == scheduler->ending ? NULL : before->prev_ending;
    DL_APPEND_ELEM2(scheduler->ending, before, ticket, prev_ending, next_ending);
}

static void take_out(struct scheduler *scheduler, struct ticket *ticket, uint64_t now_usec)
{
    if (ticket->state == TICKET_CLAIMING)
        DL_DELETE(scheduler->claimants, ticket);
    if (ticket->state == TICKET_WAITING)
        lanes_remove(scheduler, ticket);
    if (ticket->state == TICKET_WAITING || ticket->state == TICKET_CLAIMING ||
        ticket->state == TICKET_BLOCKED)
        count_waiting(scheduler, ticket, -1);

    if (ticket->state == TICKET_RUNNING || ticket->state == TICKET_LEAVING) {
        scheduler->n_leaving -= ticket->state == TICKET_LEAVING;
        DL_DELETE(scheduler->running, ticket);
        set_end(scheduler, ticket, USEC_NEVER);
        tree_charge(scheduler, ticket, false, now_usec);
        buffer_clear(&ticket->demands);
    }
    ticket->state = TICKET_OUT;
}

void scheduler_remove(struct scheduler *scheduler, struct ticket *ticket, uint64_t now_usec)
{
    if ((ticket->state == TICKET_RUNNING || ticket->state == TICKET_LEAVING) && !ticket->is_preempted)
        tree_note_run(ticket, now_usec);
    ticket->is_preempted = false;
    take_out(scheduler, ticket, now_usec);
}

static void find_account(struct scheduler *scheduler, struct ticket *ticket)
{
    if (scheduler->n_resources != scheduler->machine->n_resources)
        capacity_refresh(scheduler);
    ticket->account = tree_account(scheduler, ticket->job->queue, ticket->job->uid);
}

void scheduler_enqueue(struct scheduler *scheduler, struct ticket *ticket)
{
    find_account(scheduler, ticket);
    ticket->state = TICKET_WAITING;
    ticket->arrival = ++scheduler->n_arrivals;
    count_waiting(scheduler, ticket, 1);
    lanes_add(scheduler, ticket);
}

void scheduler_block(struct scheduler *scheduler, struct ticket *ticket)
{
    find_account(scheduler, ticket);
    ticket->state = TICKET_BLOCKED;
    count_waiting(scheduler, ticket, 1);
}

const struct ticket *running_ticket(const struct scheduler *scheduler, uint64_t job_id)
{
    const struct ticket *ticket = scheduler->running;

    while (ticket && ticket->job->id != job_id)
        ticket = ticket->next;
    return ticket;
}

void ticket_set_claiming(struct scheduler *scheduler, struct ticket *ticket, bool claiming)
{
    if (claiming) {
        struct ticket *after = ticket->claim_is_firm ? scheduler->claimants : NULL;

        while (after && after->claim_is_firm)
            after = after->next;
        lanes_remove(scheduler, ticket);
        DL_PREPEND_ELEM(scheduler->claimants, after, ticket);
    } else {
        DL_DELETE(scheduler->claimants, ticket);
        lanes_add(scheduler, ticket);
    }
    ticket->state = claiming ? TICKET_CLAIMING : TICKET_WAITING;
}

void scheduler_start(struct scheduler *scheduler, struct ticket *ticket, const struct request *request,
                     uint64_t now_usec)
{
    const struct job *job = ticket->job;
    uint64_t leaves_by_usec = ticket->state == TICKET_LEAVING ? ticket->ends_usec : USEC_NEVER;
    bool has_waited = ticket->state == TICKET_WAITING || ticket->state == TICKET_CLAIMING;

    take_out(scheduler, ticket, now_usec);
    if (has_waited) {
        seniors_count_start(scheduler);
        images_count_start(scheduler, request);
    }
    find_account(scheduler, ticket);
    ticket->state = TICKET_RUNNING;
    ticket->started_usec = job->started_usec ?: now_usec;
    buffer_assign(&ticket->demands, request->demands.data, request->demands.size);
    tree_charge(scheduler, ticket, true, now_usec);
    set_end(scheduler, ticket,
            job->time_limit_usec ? ticket->started_usec + job->time_limit_usec : USEC_NEVER);
    if (leaves_by_usec != USEC_NEVER)
        scheduler_mark_leaving(scheduler, ticket, leaves_by_usec);

    struct ticket *before = scheduler->running ? scheduler->running->prev : NULL;
    while (before && before->started_usec > ticket->started_usec)
        before = before == scheduler->running ? NULL : before->prev;
    DL_APPEND_ELEM(scheduler->running, before, ticket);
}

void scheduler_mark_leaving(struct scheduler *scheduler, struct ticket *ticket, uint64_t by_usec)
{
    if (ticket->state == TICKET_RUNNING || (ticket->state == TICKET_LEAVING && by_usec < ticket->ends_usec)) {
        scheduler->n_leaving += ticket->state == TICKET_RUNNING;
        ticket->state = TICKET_LEAVING;
        set_end(scheduler, ticket, by_usec);
    }
}

const struct ticket *scheduler_first(const struct scheduler *scheduler)
{
    const struct queue *queue = scheduler->root;

    while (queue->n_children > 0)
        queue = queue->children[0];
    return scheduler->claimants ?: line_first(&queue->line) ? line_first(&queue->line)->lane->tickets : NULL;
}
