/* Whether a job may join a queue at all. Every refusal names the rule. */
#pragma once

#include "sched/scheduler.h"

/* Sets the job's queue, from `wanted` (which may be NULL) and the mappings, if the caller may
 * submit there. */
int admission_choose_queue(const struct policy *policy, const struct identity *caller, const char *wanted,
                           struct job *job, struct allot_error *err);

/* For a job that has its queue, new or changed. Gives it the queue's time limit if it has none. -ERANGE if it
 * would not fit even an idle machine with every device back. */
int admission_check_job(struct scheduler *scheduler, struct job *job, struct allot_error *err);
/* After that, the same for its amounts alone, and without its user's limit. */
int admission_check_queue(struct scheduler *scheduler, const struct job *job, struct allot_error *err);
/* For a new job: -EBUSY if its queue is stopped, or has as many waiting as it allows. */
int admission_check_room(struct scheduler *scheduler, const struct job *job, struct allot_error *err);

bool admission_may_manage(const struct policy *policy, const struct identity *caller, const struct job *job);
/* Those of the job's queue. */
const struct queue_rules *admission_rules(struct scheduler *scheduler, const struct job *job);
/* For a job that names a bitstream. */
int admission_check_programmer(struct scheduler *scheduler, const struct identity *caller,
                               const struct job *job, struct allot_error *err);
