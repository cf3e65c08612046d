/*
 * Shares, priorities and recent use can each put a job last for ever. So after each round of starts, the job
 * that has waited longest, if it waited through all of it, becomes senior: it goes before the others with the
 * same rights.
 */
#include "sched/state.h"

#include <sys/param.h>

#define ROUND_STARTS 256

static void promote_oldest(struct scheduler *scheduler)
{
    struct ticket *oldest = NULL;

    for (const struct lane *lane = scheduler->lanes; lane; lane = lane->hh.next)
        if (!lane->tickets->is_senior && (!oldest || lane->tickets->arrival < oldest->arrival))
            oldest = lane->tickets;
    if (oldest && oldest->arrival <= scheduler->n_arrivals_before_round) {
        oldest->is_senior = true;
        buffer_append(&scheduler->seniors, &oldest, sizeof(struct ticket *));
    }
}

void seniors_count_start(struct scheduler *scheduler)
{
    /* A longer round pays for a longer search. */
    if (++scheduler->starts_this_round < MAX(ROUND_STARTS, HASH_COUNT(scheduler->lanes)))
        return;

    promote_oldest(scheduler);
    scheduler->starts_this_round = 0;
    scheduler->n_arrivals_before_round = scheduler->n_arrivals;
}

void seniors_remove(struct scheduler *scheduler, struct ticket *ticket)
{
    if (!ticket->is_senior)
        return;

    struct buffer others = {0};
    VECTOR_FOREACH(struct ticket *, senior, &scheduler->seniors)
        if (*senior != ticket)
            buffer_append(&others, senior, sizeof(struct ticket *));
    buffer_clear(&scheduler->seniors);
    scheduler->seniors = others;
    ticket->is_senior = false;
}

bool seniors_want_device(struct scheduler *scheduler, const struct device *device)
{
    VECTOR_FOREACH(struct ticket *const, senior, &scheduler->seniors)
        if (job_seeks_device(scheduler, (*senior)->job, device))
            return true;
    return false;
}
