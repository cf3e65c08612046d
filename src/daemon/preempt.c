#include "daemon/preempt.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/history.h"
#include "daemon/jobs.h"
#include "daemon/lifecycle.h"
#include "loop/events.h"

#include <inttypes.h>

/* By then a victim that is stuck is known to be, and another can be chosen. */
#define RECHECK_USEC (6 * USEC_PER_SEC)

static int on_recheck_due(sd_event_source *source, uint64_t usec, void *userdata)
{
    ((struct daemon *)userdata)->should_schedule = true;
    return 0;
}

void preempt_victims(struct daemon *daemon, const struct decision *decision)
{
    const struct job *claimant = decision->ticket->job;
    uint64_t grace_usec = daemon->config->policy.grace_usec;

    VECTOR_FOREACH(struct ticket *, ticket, &decision->victims) {
        struct live_job *live = jobs_find(daemon, (*ticket)->job->id);
        struct job *job = &live->job;

        if (!job->cancelling) {
            job->preempted_for = claimant->id;
            free(job->reason);
            job->reason = must_format("preempted so that job %" PRIu64 " can have queue %s's guarantee",
                                      claimant->id, claimant->queue);
            log_line("job %" PRIu64 " is %s", job->id, job->reason);
        }
        job->cancelling = true;
        job->grace_usec = grace_usec;
        /* Signalled only once this is saved, or after a crash its end would read as a cancel and it would not
         * run again. */
        live->amended = true;
        jobs_touch(live);
    }
    timer_set(daemon->event, &daemon->reclaim_timer, grace_usec + RECHECK_USEC, on_recheck_due, daemon);
}

bool preempt_requeue(struct live_job *live, uint64_t ended_usec)
{
    struct job *job = &live->job;
    if (!job->preempted_for)
        return false;

    job->preemptions++;
    job->preempted_for = 0;
    if (job->kind != JOB_BATCH)
        return false;

    if (ended_usec)
        history_note_rerun(live, "preempted", ended_usec);
    job->cancelling = false;
    text_assign(&job->reason, NULL);
    live->was_staged = false;
    lifecycle_roll_back(live, NULL);
    return true;
}
