/* Ending a borrower so that another job can have its guarantee, and putting it back in its queue. */
#pragma once

#include "daemon/daemon.h"

void preempt_victims(struct daemon *daemon, const struct decision *decision);

/* For a job that has stopped because it was cancelled. If that was a preemption, counts it; and if the job
 * can run again, sends it back to wait and returns true. `ended_usec` is 0 if it never started. */
bool preempt_requeue(struct live_job *live, uint64_t ended_usec);
