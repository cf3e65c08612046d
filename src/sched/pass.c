/*
 * One pass over the waiting jobs, in the order of their rights: claimants, then jobs within a guarantee, then
 * those that borrow. It stops at the first that can start or reclaim. Each that can do neither keeps what it
 * needs.
 */
#include "sched/state.h"

struct pass {
    struct scheduler *scheduler;
    struct decision *decision; /* NULL in a survey, which skips nothing and decides nothing */
    bool within_guarantees;
};

static bool decide_start(const struct pass *pass, struct ticket *ticket, const struct fit *fit)
{
    if (!pass->decision || fit->obstacle.kind != OBSTACLE_NONE)
        return false;

    struct fit own_fit = *fit;
    ticket = images_substitute(pass->scheduler, ticket, &own_fit);
    *pass->decision = (struct decision){DECIDE_START, ticket, .passed_job = own_fit.passed_job,
                                        .must_end_usec = own_fit.must_end_usec};
    devices_choose(pass->scheduler, ticket->job, &ticket->job->request, &pass->decision->devices);
    return true;
}

static void decide_reclaim(const struct pass *pass, struct ticket *ticket)
{
    struct scheduler *scheduler = pass->scheduler;

    pass->decision->kind = DECIDE_RECLAIM;
    pass->decision->ticket = ticket;
    VECTOR_FOREACH(struct ticket *, victim, &pass->decision->victims) {
        (*victim)->is_preempted = true;
        scheduler_mark_leaving(scheduler, *victim, scheduler->now_usec + scheduler->policy->grace_usec);
    }
}

static bool try_claimants(const struct pass *pass)
{
    struct scheduler *scheduler = pass->scheduler;

    for (struct ticket *ticket = scheduler->claimants, *next; ticket; ticket = next) {
        struct fit fit = pools_fit(scheduler, ticket, &ticket->job->request);

        next = ticket->next;
        stall_note_jump(scheduler, ticket->account->queue);
        if (decide_start(pass, ticket, &fit))
            return true;

        /* A device may have failed since, or a victim have stuck. */
        if (pass->decision && !reclaim_plan(scheduler, ticket, &pass->decision->victims)) {
            ticket_set_claiming(scheduler, ticket, false);
            continue;
        }
        if (pass->decision && pass->decision->victims.size > 0) {
            decide_reclaim(pass, ticket);
            return true;
        }
        pools_keep(scheduler, ticket, &fit);
        guarantee_claim(scheduler, ticket);
    }
    return false;
}

static bool try_reclaim(const struct pass *pass, struct ticket *ticket)
{
    struct scheduler *scheduler = pass->scheduler;
    /* A job that only asks whether there is room just now, as the doctor's do, is worth nobody's work. */
    uint64_t patience_usec = ticket->job->wait_timeout_usec;
    if (!pass->decision || !scheduler->policy->preempts || (patience_usec && patience_usec < USEC_PER_SEC))
        return false;

    ticket->claim_is_firm = guarantee_is_firm(scheduler, ticket);
    if (!reclaim_plan(scheduler, ticket, &pass->decision->victims))
        return false;
    ticket_set_claiming(scheduler, ticket, true);
    decide_reclaim(pass, ticket);
    return true;
}

static bool try_lane(const struct pass *pass, struct lane *lane)
{
    struct scheduler *scheduler = pass->scheduler;
    struct ticket *ticket = lane->tickets;
    if (lane->pass == scheduler->pass || (pass->within_guarantees && lane->guarantee_pass == scheduler->pass))
        return false;
    lane->guarantee_pass = scheduler->pass;

    struct fit fit = pools_fit(scheduler, ticket, &ticket->job->request);
    bool has_turn = !pass->within_guarantees || guarantee_covering(scheduler, ticket, JOB_SLOT);
    /* A job takes nobody's place in the guarantee if it cannot fit at all, if its own user's limit holds it
     * up, or if it must wait for others to be served and cannot reclaim. */
    bool may_claim = pass->within_guarantees && !obstacle_is_lasting(&fit.obstacle) &&
                     fit.obstacle.pool != &ticket->account->pool &&
                     (!fit.is_shut_out || ticket->is_senior || scheduler->policy->preempts);

    if (has_turn) {
        if (pass->within_guarantees)
            ticket->account->queue->is_stalled = false;
        if (decide_start(pass, ticket, &fit))
            return true;
        if (may_claim && try_reclaim(pass, ticket))
            return true;
        lane->pass = scheduler->pass;
        lane->obstacle = fit.obstacle;
        pools_keep(scheduler, ticket, &fit);
    }
    if (may_claim && has_turn)
        guarantee_claim(scheduler, ticket);
    else if (may_claim)
        guarantee_await(scheduler, ticket);
    return false;
}

static bool is_worth_trying(const struct pass *pass, struct queue *queue)
{
    if (pass->within_guarantees && line_first(&queue->line) &&
        !guarantee_could_cover_any(pass->scheduler, queue))
        return false;
    return !pass->decision || (pass->within_guarantees && pass->scheduler->policy->preempts) ||
           !pools_exhausted_for(pass->scheduler, queue);
}

static bool may_skip_stalled(const struct pass *pass, struct queue *parent)
{
    return pass->within_guarantees && pass->decision && stall_is_local(pass->scheduler, parent);
}

static bool try_leaf(const struct pass *pass, struct queue *leaf)
{
    struct scheduler *scheduler = pass->scheduler;
    bool has_hope = is_worth_trying(pass, leaf);

    if (has_hope)
        lanes_sort(scheduler, leaf);
    if (may_skip_stalled(pass, leaf->parent))
        stall_assume(scheduler, leaf);
    if (!has_hope)
        return false;

    LINE_FOREACH(place, &leaf->line) {
        if (try_lane(pass, place->lane))
            return true;
        if (!is_worth_trying(pass, leaf))
            return false;
    }

    /* Having paid for a whole scan, we may as well make the next one shorter. */
    lanes_summarise(scheduler, leaf);
    return false;
}

static bool try_queue(const struct pass *pass, struct queue *queue)
{
    if (line_first(&queue->line))
        return try_leaf(pass, queue);
    if (!is_worth_trying(pass, queue))
        return false;

    bool skips_stalled = may_skip_stalled(pass, queue);
    for (size_t i = 0;; i++) {
        if (skips_stalled)
            i = stall_skip(pass->scheduler, queue, i);
        if (i == queue->n_children || !queue_has_lanes(queue->children[i]))
            break;
        queue->settled[i] &= !pass->within_guarantees;
        if (try_queue(pass, queue->children[i]))
            return true;
        if (!is_worth_trying(pass, queue))
            return false;
    }
    lanes_summarise(pass->scheduler, queue);
    return false;
}

static bool try_lanes(const struct pass *pass)
{
    VECTOR_FOREACH(struct ticket *, senior, &pass->scheduler->seniors) {
        stall_note_jump(pass->scheduler, (*senior)->account->queue);
        if (try_lane(pass, (*senior)->lane))
            return true;
    }
    return try_queue(pass, pass->scheduler->root);
}

static void run_pass(struct scheduler *scheduler, uint64_t now_usec, struct decision *decision)
{
    scheduler->now_usec = now_usec;
    scheduler->pass++;
    scheduler->keeps_something = false;
    buffer_clear(&scheduler->kept_devices);
    capacity_refresh(scheduler);

    if (!try_claimants(&(struct pass){scheduler, decision}) &&
        !try_lanes(&(struct pass){scheduler, decision, true}))
        try_lanes(&(struct pass){scheduler, decision, false});
}

void scheduler_decide(struct scheduler *scheduler, uint64_t now_usec, struct decision *decision)
{
    if (scheduler->root->n_waiting > 0)
        run_pass(scheduler, now_usec, decision);
}

void pass_survey(struct scheduler *scheduler, uint64_t now_usec)
{
    run_pass(scheduler, now_usec, NULL);
}
